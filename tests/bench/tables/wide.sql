-- Twenty columns. The heap is not in the key's order, as it seldom is with such keys.
CREATE TABLE :table (
    id :key_type PRIMARY KEY,
    version bigint,
    i1 bigint, i2 bigint, i3 bigint, i4 bigint, i5 bigint, i6 bigint,
    t1 text, t2 text, t3 text, t4 text, t5 text, t6 text,
    n1 numeric(18, 2), n2 numeric(18, 2), n3 numeric(18, 2),
    b1 boolean, b2 boolean,
    seen_at timestamptz
);
INSERT INTO :table
SELECT :key, 1, n, n, n, n, n, n, t, t, t, t, t, t, 17.90, 17.90, 17.90, true, false, now()
FROM generate_series(1, :rows) n, concat('sixteen letters!') t
ORDER BY hashint4(n);
