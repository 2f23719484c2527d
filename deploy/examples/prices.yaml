# Prices that arrive out of order: the highest version wins. The table is in prices.sql.
#
#   curl localhost:5080/prices --json '{"productId":101,"version":3,"price":17.90}'
#   curl localhost:5080/prices/101
pipelines:
  prices:
    table: product_prices
    key: [productId]
    version: version
    touch: updated_at
    fields:
      productId: {column: product_id, min: 1}
      version: {min: 1}
      price: {min: 0}
    returns: price
