-- Its trigger reads another table, so its batches run one at a time.
CREATE TABLE guarded_prices (LIKE product_prices INCLUDING ALL);
INSERT INTO guarded_prices SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
CREATE TABLE IF NOT EXISTS frozen_products (product_id bigint PRIMARY KEY);
CREATE OR REPLACE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF EXISTS (SELECT FROM frozen_products WHERE product_id = NEW.product_id) THEN
        RAISE 'this price is frozen';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER guard AFTER UPDATE ON guarded_prices FOR EACH ROW EXECUTE FUNCTION guard();
