-- Its trigger adds a row to another table.
CREATE TABLE audited_prices (LIKE product_prices INCLUDING ALL);
INSERT INTO audited_prices SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
DROP TABLE IF EXISTS price_history;
CREATE TABLE price_history (product_id bigint, price numeric(18, 2), replaced_at timestamptz);
CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO price_history VALUES (OLD.product_id, OLD.price, now());
    RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER UPDATE ON audited_prices FOR EACH ROW EXECUTE FUNCTION audit();
