CREATE TABLE :table (
    product_id bigint PRIMARY KEY,
    version bigint,
    price numeric(18, 2),
    updated_at timestamptz
);
INSERT INTO :table SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
