CREATE TABLE IF NOT EXISTS product_prices (
    product_id bigint PRIMARY KEY,
    version    bigint,
    price      numeric(18, 2),
    updated_at timestamptz
);
