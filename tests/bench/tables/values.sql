-- Bodies are stored uncompressed, so that one letter repeated costs what real text would.
CREATE TABLE :table (id bigint PRIMARY KEY, version bigint, body text);
ALTER TABLE :table ALTER body SET STORAGE EXTERNAL;
INSERT INTO :table SELECT n, 1, repeat('x', :size_bytes) FROM generate_series(1, :rows) n;
