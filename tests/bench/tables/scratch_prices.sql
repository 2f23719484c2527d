-- For runs that add or remove rows. It is loaded afresh before each.
CREATE TABLE scratch_prices (LIKE product_prices INCLUDING ALL);
INSERT INTO scratch_prices SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
