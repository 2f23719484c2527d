# Pipelines on your own SQL. `batch` has a row for each request: its number n, and its params.
# The tables are in own-sql.sql.
#
#   curl 'localhost:5080/orders?op=insert' --json '{"customer_id":7,"total":25.00}'
#   curl localhost:5080/orders_of/7
#
#   curl localhost:5080/pages --json '{"name":"home"}'
#   curl localhost:5080/add_views --json '{"page":"home","amount":2}'
#   curl localhost:5080/pages/home
pipelines:
  orders:
    table: orders
  orders_of:
    params: {customer: bigint}
    query: SELECT b.n, o.id, o.total FROM batch b JOIN orders o ON o.customer_id = b.customer
    many: true

  pages:
    table: pages
  add_views:
    params: {page: text, amount: integer}
    key: [page]
    command: >
      UPDATE pages p SET views = views + b.amount
      FROM batch b WHERE p.name = b.page
      RETURNING b.n
