CREATE TABLE IF NOT EXISTS profiles (
    id   bigint PRIMARY KEY,
    name text NOT NULL
);

-- The cache learns of changes through this publication, which needs wal_level = logical.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'carpool') THEN
        CREATE PUBLICATION carpool;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_publication_tables
                   WHERE pubname = 'carpool' AND schemaname = current_schema
                     AND tablename = 'profiles') THEN
        ALTER PUBLICATION carpool ADD TABLE profiles;
    END IF;
END
$$;
