-- Which file of functions was last applied, for each of the files that own_schema.h describes.
CREATE TABLE carpool.functions (
    name     text PRIMARY KEY,
    revision integer NOT NULL,
    digest   text NOT NULL
);

-- ==== The ledger's archive ====
--
-- From here on a producer's rows in the archive do not interleave: all of one row's numbers lie
-- below all of the next row's. So a number can only be in the first row that reaches up to it.

LOCK carpool.producers, carpool.archive IN EXCLUSIVE MODE;

WITH taken AS (DELETE FROM carpool.archive RETURNING *)
INSERT INTO carpool.archive
SELECT owner, name, max(upper(r)) - 1, range_agg(r), count(*)
FROM (SELECT owner, name, r, row_number() OVER (PARTITION BY owner, name ORDER BY r) AS position
      FROM taken, unnest(numbers) AS r) AS ranges
GROUP BY owner, name, (position - 1) / 64;

-- ==== Imports ====
--
-- The ledger says which numbers have taken effect. An import's manifest says which rows of the input
-- those numbers stand for. Each row has a slot, and a run claims the slot with the row's digest
-- before it sends the row, under the number `generation * 2^36 + slot`.
--
-- Within a generation a claim never changes, so two runs cannot use one number for different rows.
-- To put a mended row in a slot, a run starts the next generation. That voids the claims of all
-- rows that were not written, and their numbers, which may still be on their way.

CREATE TABLE carpool.imports (
    owner          text COLLATE "C",
    name           text COLLATE "C",
    producer_owner text COLLATE "C",
    producer       text COLLATE "C",  -- null once the ledger has forgotten it; this row stays
    is_adopted     boolean NOT NULL DEFAULT false,  -- it was begun without a manifest
    generation     bigint NOT NULL DEFAULT 0,
    slot_count     bigint NOT NULL DEFAULT 0,
    written_end    bigint NOT NULL DEFAULT 0,  -- past the last slot that an earlier generation wrote
    PRIMARY KEY (owner, name),
    FOREIGN KEY (producer_owner, producer) REFERENCES carpool.producers ON DELETE SET NULL
);
CREATE INDEX ON carpool.imports (producer_owner, producer);

-- A slot's mark is its row's digest, an even number, or 0 for none; plus 1 if it was written. Marks
-- lag behind the ledger, which has the writes of the block's `generation`.
CREATE TABLE carpool.manifests (
    owner      text COLLATE "C",
    producer   text COLLATE "C",
    block      bigint,  -- slot / 128
    generation bigint NOT NULL,
    marks      bigint[] NOT NULL,
    PRIMARY KEY (owner, producer, block),
    FOREIGN KEY (owner, producer) REFERENCES carpool.producers ON DELETE CASCADE
);
