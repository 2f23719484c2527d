-- The ledger: which of each producer's sequence numbers have taken effect.

CREATE TABLE carpool.producers (
    owner           text COLLATE "C",  -- the caller's identity; empty without `access:`
    name            text COLLATE "C",
    recent          int8multirange NOT NULL DEFAULT '{}',
    archived        bigint NOT NULL DEFAULT -1,  -- the highest number that has left `recent`
    archived_ranges integer NOT NULL DEFAULT 0,
    forgotten       bigint NOT NULL DEFAULT -1,  -- numbers up to this one can no longer run
    reserved        bigint NOT NULL DEFAULT -1,
    used_at         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, name)
) WITH (fillfactor = 30);

-- Numbers with many gaps between them, so that the row each write updates stays small.
CREATE TABLE carpool.archive (
    owner       text COLLATE "C",
    name        text COLLATE "C",
    highest     bigint,
    numbers     int8multirange NOT NULL,
    range_count integer NOT NULL,
    PRIMARY KEY (owner, name, highest),
    FOREIGN KEY (owner, name) REFERENCES carpool.producers ON DELETE CASCADE
);

CREATE FUNCTION carpool.is_small(numbers int8multirange) RETURNS boolean
LANGUAGE sql STABLE AS 'SELECT pg_column_size(numbers) < 1000';

-- Forgets the lowest numbers of a producer that has more than 65,536 ranges.
CREATE FUNCTION carpool.trim_archive(p carpool.producers) RETURNS carpool.producers
LANGUAGE plpgsql AS $$
DECLARE
    lowest carpool.archive;
BEGIN
    WHILE p.archived_ranges > 65536 LOOP
        DELETE FROM carpool.archive a
        WHERE (a.owner, a.name) = (p.owner, p.name) AND a.highest = (
            SELECT min(highest) FROM carpool.archive WHERE (owner, name) = (p.owner, p.name))
        RETURNING a.* INTO STRICT lowest;
        p.archived_ranges := p.archived_ranges - lowest.range_count;
        p.forgotten := greatest(p.forgotten, lowest.highest);
    END LOOP;
    RETURN p;
END $$;

-- Moves `recent` to the archive, merged with the rows that it touches, in rows of 64 ranges.
CREATE FUNCTION carpool.archive_recent(p carpool.producers) RETURNS carpool.producers
LANGUAGE plpgsql AS $$
DECLARE
    touched int8range[];
    added integer;
BEGIN
    WITH taken AS (
        DELETE FROM carpool.archive a
        WHERE (a.owner, a.name) = (p.owner, p.name) AND a.highest >= lower(p.recent) - 1
          AND p.recent && int8range(lower(a.numbers) - 1, upper(a.numbers), '[]')
        RETURNING a.numbers)
    SELECT coalesce(array_agg(r), '{}') INTO touched FROM taken, unnest(taken.numbers) AS r;

    WITH stored AS (
        INSERT INTO carpool.archive
        SELECT p.owner, p.name, max(upper(r)) - 1, range_agg(r), count(*)
        FROM unnest(p.recent + int8multirange(VARIADIC touched)) WITH ORDINALITY AS u(r, position)
        GROUP BY (position - 1) / 64
        RETURNING range_count)
    SELECT sum(range_count) INTO added FROM stored;

    p.archived_ranges := p.archived_ranges + added - cardinality(touched);
    p.archived := greatest(p.archived, upper(p.recent) - 1);
    p.recent := '{}';
    RETURN carpool.trim_archive(p);
END $$;

-- The producer's row, locked. A new name's reservations start at the clock, so that they lie above
-- any block that a client still holds from before the name expired.
CREATE FUNCTION carpool.lock_producer(its_owner text, its_name text) RETURNS carpool.producers
LANGUAGE plpgsql AS $$
DECLARE
    p carpool.producers;
BEGIN
    INSERT INTO carpool.producers (owner, name, reserved)
    VALUES (its_owner, its_name, extract(epoch FROM clock_timestamp()) * 1000000)
    ON CONFLICT (owner, name) DO UPDATE SET used_at = now()
    RETURNING * INTO STRICT p;
    RETURN p;
END $$;

CREATE FUNCTION carpool.record_one(its_owner text, its_name text, applied int8multirange)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    p carpool.producers := carpool.lock_producer(its_owner, its_name);
BEGIN
    IF lower(applied) <= p.forgotten OR p.recent && applied OR EXISTS (
        SELECT FROM carpool.archive a
        WHERE (a.owner, a.name) = (p.owner, p.name) AND a.highest >= lower(applied)
          AND a.numbers && applied)
    THEN
        RAISE 'a sequence number has been used before' USING ERRCODE = '40CP1';
    END IF;
    p.recent := p.recent + applied;
    IF NOT carpool.is_small(p.recent) THEN
        p := carpool.archive_recent(p);
    END IF;
    UPDATE carpool.producers
    SET (recent, archived, archived_ranges, forgotten)
      = (p.recent, p.archived, p.archived_ranges, p.forgotten)
    WHERE (owner, name) = (p.owner, p.name);
END $$;

-- The last statement of a write's transaction. It fails that transaction if any of the numbers has
-- taken effect before; the check is made under the row's lock, so it holds in a race too.
CREATE FUNCTION carpool.record(owners text[], names text[], applied int8multirange[])
RETURNS void LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
    recorded integer[];
BEGIN
    WITH usual AS (
        UPDATE carpool.producers p SET recent = p.recent + b.numbers, used_at = now()
        FROM (SELECT generate_subscripts(names, 1) AS n, unnest(owners) AS owner,
                     unnest(names) AS name, unnest(applied) AS numbers) AS b
        WHERE (p.owner, p.name) = (b.owner COLLATE "C", b.name COLLATE "C")
          AND lower(b.numbers) > p.archived AND NOT p.recent && b.numbers
          AND carpool.is_small(p.recent) AND carpool.is_small(b.numbers)
        RETURNING b.n)
    SELECT coalesce(array_agg(n), '{}') INTO recorded FROM usual;

    IF cardinality(recorded) < cardinality(names) THEN
        PERFORM carpool.record_one(owner, name, numbers)
        FROM unnest(owners, names, applied) WITH ORDINALITY AS b(owner, name, numbers, n)
        WHERE n NOT IN (SELECT unnest(recorded));
    END IF;
END $$;

-- Returns the items that must not run: true if the number took effect, false if that is forgotten.
CREATE FUNCTION carpool.look_up(items bigint[], owners text[], names text[], numbers bigint[])
RETURNS TABLE (item bigint, took_effect boolean) LANGUAGE sql STABLE AS $$
    SELECT b.item, known.took_effect
    FROM unnest(items, owners, names, numbers) AS b(item, owner, name, number)
    JOIN carpool.producers p ON (p.owner, p.name) = (b.owner COLLATE "C", b.name COLLATE "C"),
    LATERAL (
        SELECT p.recent @> b.number OR (b.number <= p.archived AND EXISTS (
            SELECT FROM carpool.archive a
            WHERE (a.owner, a.name) = (p.owner, p.name) AND a.highest >= b.number
              AND a.numbers @> b.number))
        OFFSET 0) AS known(took_effect)
    WHERE known.took_effect OR b.number <= p.forgotten
$$;

-- Returns the first of `how_many` numbers above all that the name has used or reserved.
CREATE FUNCTION carpool.reserve(its_owner text, its_name text, how_many bigint) RETURNS bigint
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
    p carpool.producers := carpool.lock_producer(its_owner, its_name);
    highest bigint := greatest(p.reserved, p.archived, upper(p.recent) - 1);
BEGIN
    IF highest > 9223372036854775805 - how_many THEN
        RAISE 'this producer has no such block of sequence numbers left' USING ERRCODE = '22003';
    END IF;
    UPDATE carpool.producers SET reserved = highest + how_many
    WHERE (owner, name) = (p.owner, p.name);
    RETURN highest + 1;
END $$;

-- A name whose blocks have run ahead of the clock stays, or they would be given out again.
CREATE FUNCTION carpool.forget_idle_producers(idle_us bigint) RETURNS void LANGUAGE sql AS $$
    DELETE FROM carpool.producers WHERE (owner, name) IN (
        SELECT owner, name FROM carpool.producers
        WHERE used_at < now() - idle_us * interval '1 microsecond'
          AND reserved < extract(epoch FROM now()) * 1000000
        LIMIT 10000 FOR UPDATE SKIP LOCKED)
$$;
