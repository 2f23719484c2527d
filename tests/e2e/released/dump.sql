
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA carpool;

CREATE TYPE carpool.job_rules AS (
	pipeline text,
	max_running integer,
	capacity integer,
	max_attempts integer,
	abandon_after interval,
	keep_for interval,
	lease interval
);

CREATE FUNCTION carpool.abandon_jobs(rules carpool.job_rules) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job record;
    places bigint[] := '{}';
BEGIN
    FOR job IN
        SELECT owner, id, place FROM carpool.jobs
        WHERE pipeline = rules.pipeline AND wanted_until < now() LIMIT 5000 FOR UPDATE
    LOOP
        PERFORM carpool.end_job(rules.pipeline, job.owner, job.id, 'abandoned');
        places := places || job.place;
    END LOOP;
    RETURN places;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE carpool.producers (
    owner text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    recent int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    archived bigint DEFAULT '-1'::integer NOT NULL,
    archived_ranges integer DEFAULT 0 NOT NULL,
    forgotten bigint DEFAULT '-1'::integer NOT NULL,
    reserved bigint DEFAULT '-1'::integer NOT NULL,
    used_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='30');

CREATE FUNCTION carpool.archive_recent(p carpool.producers) RETURNS carpool.producers
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION carpool.begin_run(its_run uuid, rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('application_name', 'carpool job ' || its_run, true);
    PERFORM FROM carpool.jobs
    WHERE (pipeline, run) = (rules.pipeline, its_run) AND state = 'running';
    PERFORM carpool.require_turn(FOUND);
END $$;

CREATE TABLE carpool.job_blocks (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    block bigint NOT NULL,
    version bigint NOT NULL,
    queued bit(4096) NOT NULL
);

CREATE FUNCTION carpool.block_of(its_pipeline text, its_block bigint) RETURNS SETOF carpool.job_blocks
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM carpool.job_blocks WHERE pipeline = its_pipeline AND block = its_block
    ORDER BY version DESC LIMIT 1
$$;

CREATE FUNCTION carpool.cancel_jobs(owners text[], ids text[], rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    given record;
    job record;
    places bigint[] := '{}';
BEGIN
    PERFORM carpool.lock_line(rules.pipeline);
    FOR given IN SELECT * FROM unnest(owners, ids) AS b(owner, id) LOOP
        SELECT state, place INTO job FROM carpool.jobs
        WHERE (id, owner, pipeline) = (given.id, given.owner, rules.pipeline) FOR UPDATE;
        CONTINUE WHEN NOT FOUND OR job.state NOT IN ('queued', 'running');
        PERFORM carpool.end_job(rules.pipeline, given.owner, given.id, 'cancelled');
        IF job.state = 'queued' THEN
            places := places || job.place;
        END IF;
    END LOOP;
    PERFORM carpool.flip_places(rules.pipeline, places);
END $$;

CREATE FUNCTION carpool.claim_jobs(me uuid, room integer, rules carpool.job_rules) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job record;
    input_bytes bigint := 0;
    places bigint[] := '{}';
BEGIN
    SELECT least(room, rules.max_running - count(*)) INTO room FROM carpool.jobs
    WHERE pipeline = rules.pipeline AND run IS NOT NULL;
    FOR job IN
        SELECT owner, id, place, pg_column_size(input) AS bytes FROM carpool.jobs
        WHERE pipeline = rules.pipeline AND state = 'queued'
          AND (rules.abandon_after IS NOT NULL AND wanted_until < statement_timestamp()) IS NOT TRUE
        ORDER BY place LIMIT greatest(room, 0) FOR UPDATE
    LOOP
        EXIT WHEN input_bytes > 4 << 20;
        UPDATE carpool.jobs
        SET state = 'running', run = gen_random_uuid(), runner = me, attempts = attempts + 1,
            wanted_until = NULL
        WHERE (id, owner, pipeline) = (job.id, job.owner, rules.pipeline);
        input_bytes := input_bytes + job.bytes;
        places := places || job.place;
    END LOOP;
    RETURN places;
END $$;

CREATE TABLE carpool.job_lines (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    version bigint DEFAULT 0 NOT NULL,
    next_place bigint DEFAULT 0 NOT NULL,
    queued integer DEFAULT 0 NOT NULL,
    blocks bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    ahead integer[] DEFAULT '{}'::integer[] NOT NULL
);

CREATE FUNCTION carpool.count_line(line carpool.job_lines) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    known bigint[] := line.blocks;
    b carpool.job_blocks;
BEGIN
    line.blocks := '{}';
    line.ahead := '{}';
    line.queued := 0;
    FOR b IN SELECT live.* FROM unnest(known) AS number,
                                carpool.block_of(line.pipeline, number) AS live ORDER BY number
    LOOP
        IF bit_count(b.queued) = 0 AND b.block < line.next_place / 4096 THEN
            DELETE FROM carpool.job_blocks
            WHERE (pipeline, block, version) = (b.pipeline, b.block, b.version);
        ELSE
            line.blocks := line.blocks || b.block;
            line.ahead := line.ahead || line.queued;
            line.queued := line.queued + bit_count(b.queued);
        END IF;
    END LOOP;
    UPDATE carpool.job_lines
    SET (version, next_place, queued, blocks, ahead)
      = (line.version + 1, line.next_place, line.queued, line.blocks, line.ahead)
    WHERE (pipeline, version) = (line.pipeline, line.version);
END $$;

CREATE FUNCTION carpool.end_job(its_pipeline text, its_owner text, its_id text, its_state text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE carpool.jobs SET state = its_state, ended_at = clock_timestamp(), wanted_until = NULL
    WHERE (id, owner, pipeline) = (its_id, its_owner, its_pipeline);
END $$;

CREATE FUNCTION carpool.flip_places(its_pipeline text, places bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    line carpool.job_lines;
    change record;
BEGIN
    IF cardinality(places) = 0 THEN
        RETURN;
    END IF;
    SELECT * INTO STRICT line FROM carpool.line_of(its_pipeline);
    FOR change IN
        SELECT place / 4096 AS block, max(place) AS last,
               bit_xor(B'1'::bit(4096) >> (place % 4096)::integer) AS bits
        FROM unnest(places) AS place GROUP BY 1
    LOOP
        IF change.block = ANY (line.blocks) THEN
            UPDATE carpool.job_blocks SET queued = queued # change.bits, version = line.version
            WHERE (pipeline, block) = (its_pipeline, change.block)
              AND version = (SELECT version FROM carpool.block_of(its_pipeline, change.block));
        ELSE
            INSERT INTO carpool.job_blocks
            VALUES (its_pipeline, change.block, line.version, change.bits);
            line.blocks := line.blocks || change.block;
        END IF;
        line.next_place := greatest(line.next_place, change.last + 1);
    END LOOP;
    PERFORM carpool.count_line(line);
END $$;

CREATE FUNCTION carpool.forget_idle_producers(idle_us bigint) RETURNS void
    LANGUAGE sql
    AS $$
    DELETE FROM carpool.producers WHERE (owner, name) IN (
        SELECT owner, name FROM carpool.producers
        WHERE used_at < now() - idle_us * interval '1 microsecond'
          AND reserved < extract(epoch FROM now()) * 1000000
        LIMIT 10000 FOR UPDATE SKIP LOCKED)
$$;

CREATE FUNCTION carpool.forget_old_jobs(rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM carpool.jobs WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT ctid, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS earlier_bytes FROM (
                SELECT ctid, pg_column_size(input) + coalesce(pg_column_size(result), 0) AS bytes
                FROM carpool.jobs
                WHERE pipeline = rules.pipeline AND ended_at < now() - rules.keep_for
                  AND run IS NULL
                LIMIT 5000) AS old) AS counted
        WHERE earlier_bytes < 64 << 20));
END $$;

CREATE FUNCTION carpool.is_same_input(a jsonb, b jsonb, json_fields text[]) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN a = b OR (a - json_fields = b - json_fields AND NOT EXISTS (
        SELECT FROM unnest(json_fields) AS field
        WHERE (a ->> field)::jsonb IS DISTINCT FROM (b ->> field)::jsonb));
EXCEPTION WHEN data_exception THEN
    RETURN false;
END $$;

CREATE FUNCTION carpool.is_small(numbers int8multirange) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$SELECT pg_column_size(numbers) < 1000$$;

CREATE FUNCTION carpool.keep_wanted(owners text[], ids text[], rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    job record;
BEGIN
    FOR job IN
        SELECT j.* FROM (SELECT unnest(owners), unnest(ids)) AS b(owner, id), LATERAL (
            SELECT owner, id FROM carpool.jobs
            WHERE (id, owner, pipeline) = (b.id, b.owner, rules.pipeline)
              AND CASE WHEN state = 'queued'
                       THEN coalesce(wanted_until < now() + rules.abandon_after, true) END
            FOR UPDATE SKIP LOCKED) AS j
    LOOP
        UPDATE carpool.jobs SET wanted_until = carpool.wanted_until(rules)
        WHERE (id, owner, pipeline) = (job.id, job.owner, rules.pipeline);
    END LOOP;
END $$;

CREATE FUNCTION carpool.line_of(its_pipeline text) RETURNS SETOF carpool.job_lines
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM carpool.job_lines WHERE pipeline = its_pipeline ORDER BY version DESC LIMIT 1
$$;

CREATE FUNCTION carpool.lock_line(its_pipeline text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_advisory_xact_lock(hashtext('carpool.jobs'), hashtext(its_pipeline))
$$;

CREATE FUNCTION carpool.lock_producer(its_owner text, its_name text) RETURNS carpool.producers
    LANGUAGE plpgsql
    AS $$
DECLARE
    p carpool.producers;
BEGIN
    INSERT INTO carpool.producers (owner, name, reserved)
    VALUES (its_owner, its_name, extract(epoch FROM clock_timestamp()) * 1000000)
    ON CONFLICT (owner, name) DO UPDATE SET used_at = now()
    RETURNING * INTO STRICT p;
    RETURN p;
END $$;

CREATE FUNCTION carpool.look_up(items bigint[], owners text[], names text[], numbers bigint[]) RETURNS TABLE(item bigint, took_effect boolean)
    LANGUAGE sql STABLE
    AS $$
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

CREATE FUNCTION carpool.pass_slot(its_run uuid, me uuid, rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- A command's transaction may have a snapshot that is too old to count by.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    -- To wait for the line while holding a job's row could deadlock with a cancel.
    IF carpool.try_lock_line(rules.pipeline) THEN
        UPDATE carpool.jobs SET run = NULL, runner = NULL
        WHERE (pipeline, run) = (rules.pipeline, its_run);
        PERFORM carpool.flip_places(rules.pipeline, carpool.claim_jobs(me, 1, rules));
    END IF;
END $$;

CREATE FUNCTION carpool.record(owners text[], names text[], applied int8multirange[]) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '250ms'
    AS $$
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

CREATE FUNCTION carpool.record_one(its_owner text, its_name text, applied int8multirange) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION carpool.release_runs(me uuid, held uuid[], rules carpool.job_rules) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job record;
    places bigint[] := '{}';
BEGIN
    FOR job IN
        SELECT owner, id, place, state, run, attempts,
               coalesce(error, CASE WHEN runner <> me THEN 'its replica stopped answering' END)
                   AS loss
        FROM carpool.jobs j
        WHERE pipeline = rules.pipeline AND run IS NOT NULL AND CASE
            WHEN runner = me THEN run <> ALL (held)
            ELSE pg_postmaster_start_time() < clock_timestamp() - rules.lease AND NOT EXISTS (
                SELECT FROM carpool.job_leases
                WHERE (pipeline, runner) = (j.pipeline, j.runner)
                  AND held_until > clock_timestamp())
            END
        FOR UPDATE SKIP LOCKED
    LOOP
        IF job.state <> 'done' THEN
            PERFORM carpool.stop_backend(job.run);
        END IF;
        IF job.state = 'running' AND job.loss IS NOT NULL AND job.attempts >= rules.max_attempts
        THEN
            PERFORM carpool.report_run(job.run, 'failed', format(
                'UNAVAILABLE: gave up after attempt %s: %s', job.attempts, job.loss), rules);
        ELSIF job.state = 'running' THEN
            UPDATE carpool.jobs
            SET state = 'queued', error = NULL, wanted_until = carpool.wanted_until(rules),
                attempts = attempts - (job.loss IS NULL)::integer
            WHERE (id, owner, pipeline) = (job.id, job.owner, rules.pipeline);
            places := places || job.place;
        END IF;
        UPDATE carpool.jobs SET run = NULL, runner = NULL
        WHERE (id, owner, pipeline) = (job.id, job.owner, rules.pipeline);
    END LOOP;
    RETURN places;
END $$;

CREATE FUNCTION carpool.renew_lease(me uuid, rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM carpool.job_leases
    WHERE (pipeline, runner) = (rules.pipeline, me)
      AND held_until > clock_timestamp() + rules.lease;
    IF NOT FOUND THEN
        DELETE FROM carpool.job_leases WHERE pipeline = rules.pipeline AND held_until < now();
        INSERT INTO carpool.job_leases
        VALUES (rules.pipeline, me, clock_timestamp() + rules.lease * 1.2)
        ON CONFLICT (pipeline, runner) DO UPDATE SET held_until = excluded.held_until;
    END IF;
END $$;

CREATE FUNCTION carpool.report_run(its_run uuid, ending text, detail text, rules carpool.job_rules) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    its_runner uuid;
BEGIN
    -- A command's deferred triggers may be slow, and must not run under the locks taken here.
    SET CONSTRAINTS ALL IMMEDIATE;
    UPDATE carpool.jobs
    SET state = CASE WHEN ending = 'lost' THEN state ELSE ending END,
        ended_at = CASE WHEN ending <> 'lost' THEN clock_timestamp() END,
        result = CASE WHEN ending = 'done' THEN detail END::json,
        error = CASE WHEN ending <> 'done' THEN detail END
    WHERE (pipeline, run) = (rules.pipeline, its_run) AND state = 'running'
    RETURNING runner INTO its_runner;
    IF FOUND AND ending = 'done' THEN
        PERFORM carpool.pass_slot(its_run, its_runner, rules);
    END IF;
    RETURN its_runner IS NOT NULL;
END $$;

CREATE FUNCTION carpool.require_turn(has_turn boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT has_turn THEN
        RAISE 'the job has ended, or runs elsewhere' USING ERRCODE = 'P0CP2';
    END IF;
END $$;

CREATE FUNCTION carpool.reserve(its_owner text, its_name text, how_many bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET lock_timeout TO '250ms'
    AS $$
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

CREATE FUNCTION carpool.runs_of(me uuid, held uuid[], rules carpool.job_rules) RETURNS TABLE(queued bigint, run text, id text, field text, value text)
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    queued := coalesce((SELECT line.queued FROM carpool.line_of(rules.pipeline) AS line), 0);
    RETURN NEXT;
    RETURN QUERY
    SELECT NULL::bigint, j.run::text, j.id, input.key, input.value
    FROM carpool.jobs j
    LEFT JOIN jsonb_each_text(CASE WHEN j.run <> ALL (held) THEN j.input END) AS input ON true
    WHERE j.pipeline = rules.pipeline AND j.run IS NOT NULL AND j.runner = me
      AND j.state = 'running'
    ORDER BY j.place;
END $$;

CREATE FUNCTION carpool.stop_backend(its_run uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
    WHERE application_name = 'carpool job ' || its_run;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN;
END $$;

CREATE FUNCTION carpool.submit_jobs(items bigint[], owners text[], ids text[], rules carpool.job_rules, inputs jsonb[], json_fields text[]) RETURNS TABLE(item bigint, is_full boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    line carpool.job_lines;
    given record;
    stored jsonb;
    places bigint[] := '{}';
BEGIN
    PERFORM carpool.lock_line(rules.pipeline);
    SELECT * INTO line FROM carpool.line_of(rules.pipeline);
    IF NOT FOUND THEN
        INSERT INTO carpool.job_lines VALUES (rules.pipeline) RETURNING * INTO line;
    END IF;
    FOR given IN SELECT * FROM unnest(items, owners, ids, inputs) AS b(item, owner, id, input) LOOP
        item := given.item;
        SELECT input INTO stored FROM carpool.jobs
        WHERE (id, owner, pipeline) = (given.id, given.owner, rules.pipeline);
        is_full := NOT FOUND;
        IF NOT FOUND AND line.queued + cardinality(places) < rules.capacity THEN
            places := places || (line.next_place + cardinality(places));
            INSERT INTO carpool.jobs (pipeline, owner, id, place, wanted_until, input)
            VALUES (rules.pipeline, given.owner, given.id, places[cardinality(places)],
                    carpool.wanted_until(rules), given.input);
        ELSIF NOT FOUND OR NOT carpool.is_same_input(stored, given.input, json_fields) THEN
            RETURN NEXT;
        ELSIF rules.abandon_after IS NOT NULL THEN
            PERFORM carpool.keep_wanted(ARRAY[given.owner], ARRAY[given.id], rules);
        END IF;
    END LOOP;
    PERFORM carpool.flip_places(rules.pipeline, places);
END $$;

CREATE FUNCTION carpool.tend_line(me uuid, held uuid[], room integer, rules carpool.job_rules) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    unheard uuid[];
    moved bigint[];
    claimed bigint[];
BEGIN
    PERFORM carpool.lock_line(rules.pipeline);
    unheard := carpool.unheard_runs(me, held, room, rules);
    held := held || unheard;
    moved := carpool.release_runs(me, held, rules);
    IF rules.abandon_after IS NOT NULL THEN
        moved := moved || carpool.abandon_jobs(rules);
    END IF;
    claimed := carpool.claim_jobs(me, room - cardinality(unheard), rules);
    PERFORM carpool.flip_places(rules.pipeline, moved || claimed);
    -- If no job has changed, the rest need not outlast a crash.
    IF pg_current_xact_id_if_assigned() IS NULL THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    IF cardinality(held) + cardinality(claimed) > 0 THEN
        PERFORM carpool.renew_lease(me, rules);
    END IF;
    PERFORM carpool.forget_old_jobs(rules);
END $$;

CREATE FUNCTION carpool.tickets(items bigint[], owners text[], ids text[], rules carpool.job_rules, with_outcome boolean) RETURNS TABLE(item bigint, state text, "position" bigint, result json, error text)
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN QUERY
    SELECT b.item, j.state,
           CASE WHEN j.state = 'queued' THEN
               line.ahead[array_position(line.blocks, j.place / 4096)] + (
                   SELECT bit_count(substring(queued FOR (j.place % 4096)::integer))
                   FROM carpool.block_of(rules.pipeline, j.place / 4096))
           END,
           CASE WHEN with_outcome THEN j.result END,
           CASE WHEN with_outcome AND j.state = 'failed' THEN j.error END
    FROM carpool.line_of(rules.pipeline) AS line,
         (SELECT unnest(items), unnest(owners), unnest(ids)) AS b(item, owner, id),
         LATERAL (SELECT * FROM carpool.jobs
                  WHERE (id, owner, pipeline) = (b.id, b.owner, rules.pipeline) OFFSET 0) AS j;
END $$;

CREATE FUNCTION carpool.trim_archive(p carpool.producers) RETURNS carpool.producers
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION carpool.try_lock_line(its_pipeline text) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('carpool.jobs'), hashtext(its_pipeline))
$$;

CREATE FUNCTION carpool.unheard_runs(me uuid, held uuid[], room integer, rules carpool.job_rules) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT run FROM (
            SELECT run, place, sum(pg_column_size(input)) OVER (ORDER BY place) AS bytes
            FROM carpool.jobs
            WHERE pipeline = rules.pipeline AND run IS NOT NULL AND runner = me
              AND run <> ALL (held) AND state = 'running' AND error IS NULL) AS unheard
        WHERE bytes <= 16 << 20 ORDER BY place LIMIT room);
END $$;

CREATE FUNCTION carpool.wanted_until(rules carpool.job_rules) RETURNS timestamp with time zone
    LANGUAGE sql
    AS $$SELECT clock_timestamp() + rules.abandon_after * 1.25$$;

CREATE FUNCTION public.share(parts bigint) RETURNS bigint
    LANGUAGE sql
    AS $$
         SELECT pg_advisory_xact_lock_shared(parts);
         INSERT INTO shares VALUES (60 / parts) RETURNING part $$;

CREATE TABLE carpool.archive (
    owner text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    highest bigint NOT NULL,
    numbers int8multirange NOT NULL,
    range_count integer NOT NULL
);

CREATE TABLE carpool.job_leases (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    runner uuid NOT NULL,
    held_until timestamp with time zone NOT NULL
);

CREATE TABLE carpool.jobs (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    place bigint NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    run uuid,
    runner uuid,
    submitted_at timestamp with time zone DEFAULT now() NOT NULL,
    wanted_until timestamp with time zone,
    ended_at timestamp with time zone,
    input jsonb NOT NULL,
    result json,
    error text,
    CONSTRAINT jobs_state_check CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'done'::text, 'failed'::text, 'cancelled'::text, 'abandoned'::text])))
);
ALTER TABLE ONLY carpool.jobs ALTER COLUMN input SET STORAGE EXTERNAL;

CREATE TABLE carpool.version (
    version integer NOT NULL
);

CREATE TABLE public.events (
    tenant text NOT NULL,
    id bigint NOT NULL,
    payload jsonb,
    created_at timestamp with time zone
);

CREATE TABLE public.orders (
    id bigint NOT NULL,
    customer_id bigint NOT NULL,
    total numeric(18,2) NOT NULL
);

ALTER TABLE public.orders ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.orders_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.pages (
    name text NOT NULL,
    views bigint DEFAULT 0 NOT NULL
);

CREATE TABLE public.product_prices (
    product_id bigint NOT NULL,
    version bigint,
    price numeric(18,2),
    updated_at timestamp with time zone
);

CREATE TABLE public.profiles (
    id bigint NOT NULL,
    name text NOT NULL
);

CREATE TABLE public.rows (
    id bigint NOT NULL
);

CREATE TABLE public.shares (
    part bigint
);

INSERT INTO carpool.archive VALUES
	('', 'feed', 1094, '{[1000,1001),[1002,1003),[1004,1005),[1006,1007),[1008,1009),[1010,1011),[1012,1013),[1014,1015),[1016,1017),[1018,1019),[1020,1021),[1022,1023),[1024,1025),[1026,1027),[1028,1029),[1030,1031),[1032,1033),[1034,1035),[1036,1037),[1038,1039),[1040,1041),[1042,1043),[1044,1045),[1046,1047),[1048,1049),[1050,1051),[1052,1053),[1054,1055),[1056,1057),[1058,1059),[1060,1061),[1062,1063),[1064,1065),[1066,1067),[1068,1069),[1070,1071),[1072,1073),[1074,1075),[1076,1077),[1078,1079),[1080,1081),[1082,1083),[1084,1085),[1086,1087),[1088,1089),[1090,1091),[1092,1093),[1094,1095)}', 48),
	('', 'feed', 1190, '{[1096,1097),[1098,1099),[1100,1101),[1102,1103),[1104,1105),[1106,1107),[1108,1109),[1110,1111),[1112,1113),[1114,1115),[1116,1117),[1118,1119),[1120,1121),[1122,1123),[1124,1125),[1126,1127),[1128,1129),[1130,1131),[1132,1133),[1134,1135),[1136,1137),[1138,1139),[1140,1141),[1142,1143),[1144,1145),[1146,1147),[1148,1149),[1150,1151),[1152,1153),[1154,1155),[1156,1157),[1158,1159),[1160,1161),[1162,1163),[1164,1165),[1166,1167),[1168,1169),[1170,1171),[1172,1173),[1174,1175),[1176,1177),[1178,1179),[1180,1181),[1182,1183),[1184,1185),[1186,1187),[1188,1189),[1190,1191)}', 48),
	('', 'feed', 1286, '{[1192,1193),[1194,1195),[1196,1197),[1198,1199),[1200,1201),[1202,1203),[1204,1205),[1206,1207),[1208,1209),[1210,1211),[1212,1213),[1214,1215),[1216,1217),[1218,1219),[1220,1221),[1222,1223),[1224,1225),[1226,1227),[1228,1229),[1230,1231),[1232,1233),[1234,1235),[1236,1237),[1238,1239),[1240,1241),[1242,1243),[1244,1245),[1246,1247),[1248,1249),[1250,1251),[1252,1253),[1254,1255),[1256,1257),[1258,1259),[1260,1261),[1262,1263),[1264,1265),[1266,1267),[1268,1269),[1270,1271),[1272,1273),[1274,1275),[1276,1277),[1278,1279),[1280,1281),[1282,1283),[1284,1285),[1286,1287)}', 48),
	('', 'feed', 1382, '{[1288,1289),[1290,1291),[1292,1293),[1294,1295),[1296,1297),[1298,1299),[1300,1301),[1302,1303),[1304,1305),[1306,1307),[1308,1309),[1310,1311),[1312,1313),[1314,1315),[1316,1317),[1318,1319),[1320,1321),[1322,1323),[1324,1325),[1326,1327),[1328,1329),[1330,1331),[1332,1333),[1334,1335),[1336,1337),[1338,1339),[1340,1341),[1342,1343),[1344,1345),[1346,1347),[1348,1349),[1350,1351),[1352,1353),[1354,1355),[1356,1357),[1358,1359),[1360,1361),[1362,1363),[1364,1365),[1366,1367),[1368,1369),[1370,1371),[1372,1373),[1374,1375),[1376,1377),[1378,1379),[1380,1381),[1382,1383)}', 48),
	('', 'feed', 2018, '{[0,1),[2,3),[4,5),[6,7),[8,9),[10,11),[12,13),[14,15),[16,17),[18,19),[20,21),[22,23),[24,25),[26,27),[28,29),[30,31),[32,33),[34,35),[36,37),[38,39),[40,41),[42,43),[44,45),[46,47),[48,49),[50,51),[52,53),[54,55),[56,57),[58,59),[1384,1385),[1386,1387),[1388,1389),[1390,1391),[1392,1393),[1394,1395),[1396,1397),[1398,1399),[2000,2001),[2002,2003),[2004,2005),[2006,2007),[2008,2009),[2010,2011),[2012,2013),[2014,2015),[2016,2017),[2018,2019)}', 48);

INSERT INTO carpool.job_blocks VALUES
	('share', 0, 9, B'0001010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000');

INSERT INTO carpool.job_leases VALUES
	('share', 'b209addf-c5e4-4e85-8d60-f6a2c5e21a35', '2027-01-02 17:49:22.435338+00');

INSERT INTO carpool.job_lines VALUES
	('share', 10, 6, 2, '{0}', '{0}');

INSERT INTO carpool.jobs VALUES
	('share', '', 'finished', 0, 'done', 1, NULL, NULL, '2027-01-02 17:49:21.230106+00', NULL, '2027-01-02 17:49:21.237079+00', '{"parts": 2}', '{"part":30}', NULL),
	('share', '', 'failed', 1, 'failed', 1, NULL, NULL, '2027-01-02 17:49:21.241839+00', NULL, '2027-01-02 17:49:21.24441+00', '{"parts": 0}', NULL, 'INVALID: division by zero (SQLSTATE 22012)'),
	('share', '', 'running', 2, 'running', 1, '0b2f3f9f-8daa-4650-9a98-ba76dd9012f7', 'b209addf-c5e4-4e85-8d60-f6a2c5e21a35', '2027-01-02 17:49:21.288372+00', NULL, NULL, '{"parts": 3}', NULL, NULL),
	('share', '', 'first', 3, 'queued', 0, NULL, NULL, '2027-01-02 17:49:21.297196+00', NULL, NULL, '{"parts": 4}', NULL, NULL),
	('share', '', 'second', 5, 'queued', 0, NULL, NULL, '2027-01-02 17:49:21.316864+00', NULL, NULL, '{"parts": 6}', NULL, NULL),
	('share', '', 'cancelled', 4, 'cancelled', 0, NULL, NULL, '2027-01-02 17:49:21.308543+00', NULL, '2027-01-02 17:49:21.326273+00', '{"parts": 5}', NULL, NULL);

INSERT INTO carpool.producers VALUES
	('', 'feed', '{[2020,2021),[2022,2023),[2024,2025),[2026,2027),[2028,2029),[2030,2031),[2032,2033),[2034,2035),[2036,2037),[2038,2039),[2040,2041),[2042,2043),[2044,2045),[2046,2047),[2048,2049),[2050,2051),[2052,2053),[2054,2055),[2056,2057),[2058,2059),[2500,2501)}', 2018, 240, -1, 1798912158613984, '2027-01-02 17:49:21.212588+00'),
	('', 'blocks', '{}', -1, 0, -1, 1798912161222579, '2027-01-02 17:49:21.221133+00');

INSERT INTO carpool.version VALUES
	(2);

INSERT INTO public.product_prices VALUES
	(7, 1, 1.25, '2027-01-02 17:49:18.37983+00');

INSERT INTO public.rows VALUES
	(1000),
	(1002),
	(1004),
	(1006),
	(1008),
	(1010),
	(1012),
	(1014),
	(1016),
	(1018),
	(1020),
	(1022),
	(1024),
	(1026),
	(1028),
	(1030),
	(1032),
	(1034),
	(1036),
	(1038),
	(1040),
	(1042),
	(1044),
	(1046),
	(1048),
	(1050),
	(1052),
	(1054),
	(1056),
	(1058),
	(1060),
	(1062),
	(1064),
	(1066),
	(1068),
	(1070),
	(1072),
	(1074),
	(1076),
	(1078),
	(1080),
	(1082),
	(1084),
	(1086),
	(1088),
	(1090),
	(1092),
	(1094),
	(1096),
	(1098),
	(1100),
	(1102),
	(1104),
	(1106),
	(1108),
	(1110),
	(1112),
	(1114),
	(1116),
	(1118),
	(1120),
	(1122),
	(1124),
	(1126),
	(1128),
	(1130),
	(1132),
	(1134),
	(1136),
	(1138),
	(1140),
	(1142),
	(1144),
	(1146),
	(1148),
	(1150),
	(1152),
	(1154),
	(1156),
	(1158),
	(1160),
	(1162),
	(1164),
	(1166),
	(1168),
	(1170),
	(1172),
	(1174),
	(1176),
	(1178),
	(1180),
	(1182),
	(1184),
	(1186),
	(1188),
	(1190),
	(1192),
	(1194),
	(1196),
	(1198),
	(1200),
	(1202),
	(1204),
	(1206),
	(1208),
	(1210),
	(1212),
	(1214),
	(1216),
	(1218),
	(1220),
	(1222),
	(1224),
	(1226),
	(1228),
	(1230),
	(1232),
	(1234),
	(1236),
	(1238),
	(1240),
	(1242),
	(1244),
	(1246),
	(1248),
	(1250),
	(1252),
	(1254),
	(1256),
	(1258),
	(1260),
	(1262),
	(1264),
	(1266),
	(1268),
	(1270),
	(1272),
	(1274),
	(1276),
	(1278),
	(1280),
	(1282),
	(1284),
	(1286),
	(1288),
	(1290),
	(1292),
	(1294),
	(1296),
	(1298),
	(1300),
	(1302),
	(1304),
	(1306),
	(1308),
	(1310),
	(1312),
	(1314),
	(1316),
	(1318),
	(1320),
	(1322),
	(1324),
	(1326),
	(1328),
	(1330),
	(1332),
	(1334),
	(1336),
	(1338),
	(1340),
	(1342),
	(1344),
	(1346),
	(1348),
	(1350),
	(1352),
	(1354),
	(1356),
	(1358),
	(1360),
	(1362),
	(1364),
	(1366),
	(1368),
	(1370),
	(1372),
	(1374),
	(1376),
	(1378),
	(1380),
	(1382),
	(1384),
	(1386),
	(1388),
	(1390),
	(1392),
	(1394),
	(1396),
	(1398),
	(0),
	(2),
	(4),
	(6),
	(8),
	(10),
	(12),
	(14),
	(16),
	(18),
	(20),
	(22),
	(24),
	(26),
	(28),
	(30),
	(32),
	(34),
	(36),
	(38),
	(40),
	(42),
	(44),
	(46),
	(48),
	(50),
	(52),
	(54),
	(56),
	(58),
	(2000),
	(2002),
	(2004),
	(2006),
	(2008),
	(2010),
	(2012),
	(2014),
	(2016),
	(2018),
	(2020),
	(2022),
	(2024),
	(2026),
	(2028),
	(2030),
	(2032),
	(2034),
	(2036),
	(2038),
	(2040),
	(2042),
	(2044),
	(2046),
	(2048),
	(2050),
	(2052),
	(2054),
	(2056),
	(2058),
	(2500);

INSERT INTO public.shares VALUES
	(30);

SELECT pg_catalog.setval('public.orders_id_seq', 1, false);

ALTER TABLE ONLY carpool.archive
    ADD CONSTRAINT archive_pkey PRIMARY KEY (owner, name, highest);

ALTER TABLE ONLY carpool.job_blocks
    ADD CONSTRAINT job_blocks_pkey PRIMARY KEY (pipeline, block, version);

ALTER TABLE ONLY carpool.job_leases
    ADD CONSTRAINT job_leases_pkey PRIMARY KEY (pipeline, runner);

ALTER TABLE ONLY carpool.job_lines
    ADD CONSTRAINT job_lines_pkey PRIMARY KEY (pipeline, version);

ALTER TABLE ONLY carpool.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id, owner, pipeline);

ALTER TABLE ONLY carpool.producers
    ADD CONSTRAINT producers_pkey PRIMARY KEY (owner, name);

ALTER TABLE ONLY carpool.version
    ADD CONSTRAINT version_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (tenant, id);

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.product_prices
    ADD CONSTRAINT product_prices_pkey PRIMARY KEY (product_id);

ALTER TABLE ONLY public.profiles
    ADD CONSTRAINT profiles_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.rows
    ADD CONSTRAINT rows_pkey PRIMARY KEY (id);

CREATE INDEX jobs_ended ON carpool.jobs USING btree (pipeline, ended_at) WHERE (ended_at IS NOT NULL);

CREATE INDEX jobs_queued ON carpool.jobs USING btree (pipeline, place) WHERE (state = 'queued'::text);

CREATE INDEX jobs_running ON carpool.jobs USING btree (pipeline, run) WHERE (run IS NOT NULL);

CREATE INDEX jobs_wanted ON carpool.jobs USING btree (pipeline, wanted_until) WHERE (wanted_until IS NOT NULL);

CREATE INDEX orders_by_customer ON public.orders USING btree (customer_id);

ALTER TABLE ONLY carpool.archive
    ADD CONSTRAINT archive_owner_name_fkey FOREIGN KEY (owner, name) REFERENCES carpool.producers(owner, name) ON DELETE CASCADE;

CREATE PUBLICATION carpool WITH (publish = 'insert, update, delete, truncate');

ALTER PUBLICATION carpool ADD TABLE ONLY public.profiles;

