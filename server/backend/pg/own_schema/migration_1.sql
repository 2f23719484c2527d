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
