-- Its trigger touches only its own row.
CREATE TABLE stamped_prices (LIKE product_prices INCLUDING ALL);
INSERT INTO stamped_prices SELECT n, 1, 17.90, now() FROM generate_series(1, :rows) n;
CREATE OR REPLACE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    NEW.updated_at := clock_timestamp();
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON stamped_prices FOR EACH ROW EXECUTE FUNCTION stamp();
