-- Rows are dealt to 10,000 tenants as values.h says.
CREATE TABLE tenant_prices (
    tenant bigint,
    LIKE product_prices,
    PRIMARY KEY (tenant, product_id)
);
INSERT INTO tenant_prices SELECT n % 10000, n, 1, 17.90, now() FROM generate_series(1, :rows) n;
