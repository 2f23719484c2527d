-- It has two rules that only PostgreSQL can apply: a CHECK, and the calendar.
CREATE TABLE checked_prices (
    LIKE product_prices INCLUDING ALL,
    valid_from date,
    CHECK (price >= 0)
);
INSERT INTO checked_prices
SELECT n, 1, 17.90, now(), '2020-02-20' FROM generate_series(1, :rows) n;
