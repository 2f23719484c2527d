CREATE TABLE product_prices (
    product_id bigint PRIMARY KEY,
    version bigint,
    price numeric(18, 2),
    updated_at timestamptz
);
INSERT INTO product_prices SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
