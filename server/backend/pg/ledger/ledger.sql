-- ledger, revision 1
--
-- The functions on producers' numbers. own_schema.h says how to change this file.

CREATE OR REPLACE FUNCTION carpool.is_small(numbers int8multirange) RETURNS boolean
LANGUAGE sql STABLE AS 'SELECT pg_column_size(numbers) < 1000';

-- The first row of a producer's archive that reaches up to `number`.
CREATE OR REPLACE FUNCTION carpool.archive_from(its_owner text, its_name text, number bigint)
RETURNS SETOF carpool.archive LANGUAGE sql STABLE AS $$
    SELECT * FROM carpool.archive
    WHERE (owner, name) = (its_owner COLLATE "C", its_name COLLATE "C") AND highest >= number
    ORDER BY highest LIMIT 1
$$;

-- The rows that can hold a number from `low` to `high`.
CREATE OR REPLACE FUNCTION carpool.archive_between(
    its_owner text, its_name text, low bigint, high bigint)
RETURNS SETOF carpool.archive LANGUAGE sql STABLE AS $$
    SELECT * FROM carpool.archive
    WHERE (owner, name) = (its_owner COLLATE "C", its_name COLLATE "C")
      AND highest BETWEEN low AND coalesce(
          (SELECT highest FROM carpool.archive_from(its_owner, its_name, high)), high)
    OFFSET 0
$$;

-- Forgets the lowest numbers of a producer that has more than 1,048,576 ranges. An import's
-- producer keeps them all: it has at most one range for each row of the import.
CREATE OR REPLACE FUNCTION carpool.trim_archive(p carpool.producers) RETURNS carpool.producers
LANGUAGE plpgsql AS $$
DECLARE
    lowest carpool.archive;
BEGIN
    WHILE p.archived_ranges > 1048576 LOOP
        EXIT WHEN EXISTS (
            SELECT FROM carpool.imports WHERE (producer_owner, producer) = (p.owner, p.name));
        DELETE FROM carpool.archive a
        WHERE (a.owner, a.name) = (p.owner, p.name)
          AND a.highest = (SELECT highest FROM carpool.archive_from(p.owner, p.name, 0))
        RETURNING a.* INTO STRICT lowest;
        p.archived_ranges := p.archived_ranges - lowest.range_count;
        p.forgotten := greatest(p.forgotten, lowest.highest);
    END LOOP;
    RETURN p;
END $$;

-- Moves `recent` to the archive. It takes out the rows that the new ranges belong in, and stores
-- what lies between each two remaining rows in even shares of up to 64 ranges.
CREATE OR REPLACE FUNCTION carpool.archive_recent(p carpool.producers) RETURNS carpool.producers
LANGUAGE plpgsql AS $$
DECLARE
    home bigint;
    taken int8multirange;
    touched int8range[] := '{}';
    added integer;
BEGIN
    -- One by one: for a list of rows, the planner would read all of the producer's.
    FOR home IN
        SELECT DISTINCT a.highest FROM unnest(p.recent) AS r,
               carpool.archive_between(p.owner, p.name, lower(r) - 1, upper(r)) AS a
    LOOP
        DELETE FROM carpool.archive WHERE (owner, name, highest) = (p.owner, p.name, home)
        RETURNING numbers INTO STRICT taken;
        touched := touched || ARRAY(SELECT unnest(taken));
    END LOOP;

    WITH placed AS (
        SELECT r, next.highest AS next_row, count(*) OVER gap AS total,
               row_number() OVER (gap ORDER BY r) - 1 AS position
        FROM unnest(p.recent + int8multirange(VARIADIC touched)) AS r
        LEFT JOIN carpool.archive_from(p.owner, p.name, upper(r)) AS next ON true
        WINDOW gap AS (PARTITION BY next.highest)
    ), stored AS (
        INSERT INTO carpool.archive
        SELECT p.owner, p.name, max(upper(r)) - 1, range_agg(r), count(*) FROM placed
        GROUP BY next_row, position * ((total + 63) / 64) / total
        RETURNING range_count)
    SELECT sum(range_count) INTO added FROM stored;

    p.archived_ranges := p.archived_ranges + added - cardinality(touched);
    p.archived := greatest(p.archived, upper(p.recent) - 1);
    p.recent := '{}';
    RETURN carpool.trim_archive(p);
END $$;

-- The producer's row, locked. A new name's reservations start at the clock, so that they lie above
-- any block that a client still holds from before the name expired.
CREATE OR REPLACE FUNCTION carpool.lock_producer(its_owner text, its_name text)
RETURNS carpool.producers LANGUAGE plpgsql AS $$
DECLARE
    p carpool.producers;
BEGIN
    INSERT INTO carpool.producers (owner, name, reserved)
    VALUES (its_owner, its_name, extract(epoch FROM clock_timestamp()) * 1000000)
    ON CONFLICT (owner, name) DO UPDATE SET used_at = now()
    RETURNING * INTO STRICT p;
    RETURN p;
END $$;

CREATE OR REPLACE FUNCTION carpool.record_one(its_owner text, its_name text, applied int8multirange)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    p carpool.producers := carpool.lock_producer(its_owner, its_name);
BEGIN
    IF lower(applied) <= p.forgotten OR p.recent && applied OR EXISTS (
        SELECT FROM unnest(applied) AS r, carpool.archive_from(p.owner, p.name, lower(r)) AS a
        WHERE lower(r) <= p.archived AND a.numbers && r)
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
CREATE OR REPLACE FUNCTION carpool.record(owners text[], names text[], applied int8multirange[])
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
CREATE OR REPLACE FUNCTION carpool.look_up(
    items bigint[], owners text[], names text[], numbers bigint[])
RETURNS TABLE (item bigint, took_effect boolean) LANGUAGE sql STABLE AS $$
    SELECT b.item, known.took_effect
    FROM unnest(items, owners, names, numbers) AS b(item, owner, name, number)
    JOIN carpool.producers p ON (p.owner, p.name) = (b.owner COLLATE "C", b.name COLLATE "C"),
    LATERAL (
        SELECT p.recent @> b.number OR (b.number <= p.archived AND EXISTS (
            SELECT FROM carpool.archive_from(p.owner, p.name, b.number) AS a
            WHERE a.numbers @> b.number))
        OFFSET 0) AS known(took_effect)
    WHERE known.took_effect OR b.number <= p.forgotten
$$;

-- Returns the first of `how_many` numbers above all that the name has used or reserved.
CREATE OR REPLACE FUNCTION carpool.reserve(its_owner text, its_name text, how_many bigint)
RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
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
CREATE OR REPLACE FUNCTION carpool.forget_idle_producers(idle_us bigint)
RETURNS void LANGUAGE sql AS $$
    DELETE FROM carpool.producers WHERE (owner, name) IN (
        SELECT owner, name FROM carpool.producers
        WHERE used_at < now() - idle_us * interval '1 microsecond'
          AND reserved < extract(epoch FROM now()) * 1000000
        LIMIT 10000 FOR UPDATE SKIP LOCKED)
$$;

-- ==== Imports, whose tables migration_3.sql explains ====

CREATE OR REPLACE FUNCTION carpool.import_number(generation bigint, slot bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS 'SELECT (generation << 36) + slot';

-- One past the highest number that has taken effect.
CREATE OR REPLACE FUNCTION carpool.used_end(p carpool.producers) RETURNS bigint
LANGUAGE sql IMMUTABLE AS 'SELECT greatest(p.archived + 1, upper(p.recent))';

-- One past the last slot that was written.
CREATE OR REPLACE FUNCTION carpool.written_end(i carpool.imports)
RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT greatest(i.written_end, carpool.used_end(p) - carpool.import_number(i.generation, 0))
    FROM carpool.producers p WHERE (p.owner, p.name) = (i.owner, i.producer)
$$;

-- The marks as they are now, of the blocks that hold `how_many` slots from `first` on.
CREATE OR REPLACE FUNCTION carpool.current_marks(i carpool.imports, first bigint, how_many bigint)
RETURNS TABLE (slot bigint, mark bigint) LANGUAGE sql STABLE AS $$
    SELECT n * 128 + s.place - 1,
           CASE WHEN s.mark & 1 = 1 OR used.numbers @> (base + s.place - 1) THEN s.mark | 1
                WHEN b.generation = i.generation THEN s.mark
                ELSE 0 END
    FROM carpool.producers p
    CROSS JOIN generate_series(first / 128, (first + how_many - 1) / 128) AS n
    LEFT JOIN LATERAL (SELECT * FROM carpool.manifests
                       WHERE (owner, producer, block) = (i.owner, i.producer, n) OFFSET 0) AS b
         ON true
    CROSS JOIN carpool.import_number(coalesce(b.generation, 0), n * 128) AS base
    CROSS JOIN LATERAL (
        SELECT p.recent + coalesce(range_agg(r), '{}')
        FROM carpool.archive_between(p.owner, p.name, base, base + 127) AS a, unnest(a.numbers) AS r
    ) AS used(numbers)
    CROSS JOIN unnest(coalesce(b.marks, array_fill(0::bigint, ARRAY[128])))
         WITH ORDINALITY AS s(mark, place)
    WHERE (p.owner, p.name) = (i.owner, i.producer)
$$;

-- Gives an import that has no slots its producer. Both are named NAME/DIGEST. So are the producers
-- of imports that have no manifest, whose digest is of the input: the one that is `wanted` is
-- adopted, and any other may have written some of these rows.
CREATE OR REPLACE FUNCTION carpool.begin_import(i carpool.imports, wanted text)
RETURNS carpool.imports LANGUAGE plpgsql AS $$
DECLARE
    prefix text := left(i.name, -32);
BEGIN
    i.slot_count := carpool.used_end(carpool.lock_producer(i.owner, wanted));
    IF i.slot_count = 0 AND EXISTS (
        SELECT FROM carpool.producers p
        WHERE p.owner = i.owner AND p.name > prefix AND p.name < prefix || 'g'
          AND substr(p.name, length(prefix) + 1) ~ '^[0-9a-f]{32}$' AND carpool.used_end(p) > 0
          AND NOT EXISTS (
              SELECT FROM carpool.imports other
              WHERE (other.producer_owner, other.producer) = (p.owner, p.name)
                AND other.name <> i.name))
    THEN
        RAISE 'other input was written under this name, by an older carpool command or as an '
              'argument, and cannot be compared with this. Give that input unchanged, or put only '
              'the lines that it did not write under a new name';
    END IF;
    UPDATE carpool.imports
    SET (producer_owner, producer, is_adopted, slot_count)
      = (i.owner, wanted, i.slot_count > 0, i.slot_count)
    WHERE (owner, name) = (i.owner, i.name) RETURNING * INTO STRICT i;
    RETURN i;
END $$;

CREATE OR REPLACE FUNCTION carpool.refuse_rival_run() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'another run is writing other input under this name. Let it end, then run this again';
END $$;

-- Claims slots in blocks that may have marks already.
CREATE OR REPLACE FUNCTION carpool.merge_claims(i carpool.imports, first bigint, digests bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_taken boolean;
BEGIN
    WITH slots AS (
        SELECT slot, mark, coalesce(digests[slot - first + 1], 0) AS digest
        FROM carpool.current_marks(i, first, cardinality(digests))
    ), stored AS (
        INSERT INTO carpool.manifests
        SELECT i.owner, i.producer, slot / 128, i.generation, array_agg(mark | digest ORDER BY slot)
        FROM slots GROUP BY slot / 128
        ON CONFLICT (owner, producer, block)
        DO UPDATE SET (generation, marks) = (excluded.generation, excluded.marks))
    SELECT bool_or(digest <> 0 AND mark & -2 NOT IN (0, digest)) INTO is_taken FROM slots;
    IF is_taken THEN
        PERFORM carpool.refuse_rival_run();
    END IF;
END $$;

-- Claims the slots from `first` on, but for those whose digest is given as 0. Most claims fill whole
-- blocks past all that is known, and are stored as they come.
CREATE OR REPLACE FUNCTION carpool.claim_slots(i carpool.imports, first bigint, digests bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    claims_end bigint := first + cardinality(digests);
    new_start bigint := (greatest(first, i.slot_count, carpool.written_end(i)) + 127) / 128 * 128;
    new_end bigint := greatest(new_start, claims_end / 128 * 128);
BEGIN
    IF first < new_start THEN
        PERFORM carpool.merge_claims(i, first, digests[:least(new_start, claims_end) - first]);
    END IF;
    INSERT INTO carpool.manifests
    SELECT i.owner, i.producer, slot / 128, i.generation,
           digests[slot - first + 1 : slot - first + 128]
    FROM generate_series(new_start, new_end - 1, 128) AS slot;
    IF new_end < claims_end THEN
        PERFORM carpool.merge_claims(i, new_end, digests[new_end - first + 1:]);
    END IF;
    UPDATE carpool.imports SET slot_count = greatest(slot_count, claims_end)
    WHERE (owner, name) = (i.owner, i.name);
END $$;

-- Once this has committed, no number of an earlier generation can take effect.
CREATE OR REPLACE FUNCTION carpool.start_generation(i carpool.imports) RETURNS carpool.imports
LANGUAGE plpgsql AS $$
DECLARE
    p carpool.producers := carpool.lock_producer(i.owner, i.producer);
    last_void bigint := carpool.import_number(i.generation + 1, 0) - 1;
BEGIN
    IF i.generation = 0 AND p.forgotten >= 0 THEN
        RAISE 'the ledger has lost track of the first % rows of this import. Put only the lines '
              'that were not written under a new name', p.forgotten + 1;
    END IF;
    UPDATE carpool.imports SET generation = i.generation + 1, written_end = carpool.written_end(i)
    WHERE (owner, name) = (i.owner, i.name) RETURNING * INTO STRICT i;
    UPDATE carpool.producers SET forgotten = last_void, archived = greatest(archived, last_void)
    WHERE (owner, name) = (p.owner, p.name);
    RETURN i;
END $$;

-- The import's row, locked; `wanted` is for a new one's producer.
CREATE OR REPLACE FUNCTION carpool.open_import(its_owner text, its_name text, wanted text)
RETURNS carpool.imports LANGUAGE plpgsql AS $$
DECLARE
    i carpool.imports;
BEGIN
    INSERT INTO carpool.imports (owner, name) VALUES (its_owner, its_name)
    ON CONFLICT (owner, name) DO UPDATE SET owner = excluded.owner RETURNING * INTO STRICT i;
    IF i.slot_count = 0 THEN
        RETURN carpool.begin_import(i, wanted);
    END IF;
    -- A run that has nothing new to write keeps the import from being forgotten too.
    UPDATE carpool.producers SET used_at = now() WHERE (owner, name) = (i.owner, i.producer);
    RETURN i;
END $$;

-- One step of a run; client/cli/import/manifest.h describes them. Doing a step twice does no harm.
CREATE OR REPLACE FUNCTION carpool.track_import(
    its_owner text, its_name text, step text, its_producer text, its_generation bigint,
    first bigint, digests bigint[],
    OUT producer text, OUT generation bigint, OUT is_adopted boolean, OUT slot_count bigint,
    OUT written_end bigint, OUT marks bytea)
LANGUAGE plpgsql SET lock_timeout = '250ms' SET jit = off AS $$
DECLARE
    i carpool.imports;
BEGIN
    IF step NOT IN ('open', 'read', 'claim', 'void') OR cardinality(digests) > 65536
        OR its_name !~ '/[0-9a-f]{32}$' OR octet_length(its_producer) > 200
    THEN
        RAISE 'this is no step of an import';
    ELSIF step = 'open' THEN
        i := carpool.open_import(its_owner, its_name, its_producer);
    ELSE
        SELECT * INTO i FROM carpool.imports
        WHERE (owner, name) = (its_owner, its_name) FOR UPDATE;
    END IF;

    IF i.producer IS NULL THEN
        RAISE 'an import of % rows had this name, but lay idle for longer than remember_producers, '
              'so which of them were written is forgotten. Put only the lines that were not '
              'written under a new name', coalesce(i.slot_count, 0);
    ELSIF step <> 'open' AND i.producer <> its_producer
        OR step IN ('read', 'claim') AND i.generation <> its_generation
    THEN
        PERFORM carpool.refuse_rival_run();
    ELSIF step = 'read' THEN
        SELECT string_agg(int8send(mark), '' ORDER BY slot) INTO marks
        FROM carpool.current_marks(
            i, first, least(65536, greatest(i.slot_count, carpool.written_end(i)) - first))
        WHERE slot >= first;
    ELSIF step = 'claim' THEN
        PERFORM carpool.claim_slots(i, first, digests);
    ELSIF step = 'void' AND i.generation = its_generation THEN
        i := carpool.start_generation(i);
    END IF;
    producer := i.producer;
    is_adopted := i.is_adopted;
    generation := i.generation;
    written_end := carpool.written_end(i);
    slot_count := greatest(i.slot_count, written_end);
END $$;
