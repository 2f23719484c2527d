-- Jobs: their tickets, their places in line, and which replica runs which.

-- A pipeline's `jobs:` settings. They come with each call and are not stored.
CREATE TYPE carpool.job_rules AS (
    pipeline      text,
    max_running   integer,
    capacity      integer,
    max_attempts  integer,
    abandon_after interval,  -- null: never
    keep_for      interval,
    lease         interval
);

CREATE TABLE carpool.jobs (
    pipeline     text COLLATE "C",
    owner        text COLLATE "C",  -- the caller's identity; empty without `access:`
    id           text COLLATE "C",
    place        bigint NOT NULL,   -- rises with each job of the pipeline
    state        text NOT NULL DEFAULT 'queued'
                 CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled', 'abandoned')),
    attempts     integer NOT NULL DEFAULT 0,
    run          uuid,              -- new for each attempt; while it is set the job takes a slot
    runner       uuid,
    submitted_at timestamptz NOT NULL DEFAULT now(),
    wanted_until timestamptz,       -- when it is abandoned, if it is queued
    ended_at     timestamptz,
    input        jsonb NOT NULL,    -- by field; a JSON field as a string, bytes in base64
    result       json,
    error        text,              -- while it is running: why the run was lost
    PRIMARY KEY (id, owner, pipeline)
);
ALTER TABLE carpool.jobs ALTER input SET STORAGE EXTERNAL;

-- A queue's statistics are always out of date, so each statement on it can use just one index.
CREATE INDEX jobs_queued ON carpool.jobs (pipeline, place) WHERE state = 'queued';
CREATE INDEX jobs_wanted ON carpool.jobs (pipeline, wanted_until) WHERE wanted_until IS NOT NULL;
CREATE INDEX jobs_running ON carpool.jobs (pipeline, run) WHERE run IS NOT NULL;
CREATE INDEX jobs_ended ON carpool.jobs (pipeline, ended_at) WHERE ended_at IS NOT NULL;

-- Apart from the job's row, so that a renewal never conflicts with the job's own transaction.
CREATE TABLE carpool.job_leases (
    pipeline   text COLLATE "C",
    runner     uuid,
    held_until timestamptz NOT NULL,
    PRIMARY KEY (pipeline, runner)
);

-- A position is the count of queued jobs in earlier blocks, plus the earlier bits of its own.
--
-- These two tables have one live row for each line or block, and each update raises its `version`.
-- A running SQL job keeps old rows from being cleaned away; by the version, the index still leads
-- straight to the live one.
CREATE TABLE carpool.job_lines (
    pipeline   text COLLATE "C",
    version    bigint DEFAULT 0,
    next_place bigint NOT NULL DEFAULT 0,
    queued     integer NOT NULL DEFAULT 0,
    blocks     bigint[] NOT NULL DEFAULT '{}',
    ahead      integer[] NOT NULL DEFAULT '{}',  -- for each of `blocks`
    PRIMARY KEY (pipeline, version)
);

CREATE TABLE carpool.job_blocks (
    pipeline text COLLATE "C",
    block    bigint,  -- place / 4096
    version  bigint,
    queued   bit(4096) NOT NULL,
    PRIMARY KEY (pipeline, block, version)
);
