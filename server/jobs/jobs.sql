-- jobs, revision 1
--
-- The functions on the tables of migration_2.sql. own_schema.h says how to change this file.
--
-- Whatever moves a job into or out of a line first takes the line's lock, in a statement of its
-- own, so that what it counts afterwards is current.

CREATE OR REPLACE FUNCTION carpool.line_of(its_pipeline text) RETURNS SETOF carpool.job_lines
LANGUAGE sql STABLE AS $$
    SELECT * FROM carpool.job_lines WHERE pipeline = its_pipeline ORDER BY version DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION carpool.block_of(its_pipeline text, its_block bigint)
RETURNS SETOF carpool.job_blocks LANGUAGE sql STABLE AS $$
    SELECT * FROM carpool.job_blocks WHERE pipeline = its_pipeline AND block = its_block
    ORDER BY version DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION carpool.lock_line(its_pipeline text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('carpool.jobs'), hashtext(its_pipeline))
$$;

CREATE OR REPLACE FUNCTION carpool.try_lock_line(its_pipeline text)
RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('carpool.jobs'), hashtext(its_pipeline))
$$;

-- Brings the line's row up to date with its blocks, and drops those that are used up.
CREATE OR REPLACE FUNCTION carpool.count_line(line carpool.job_lines)
RETURNS void LANGUAGE plpgsql AS $$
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

-- Records that the jobs at `places` have each joined the line or left it.
CREATE OR REPLACE FUNCTION carpool.flip_places(its_pipeline text, places bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION carpool.tickets(
    items bigint[], owners text[], ids text[], rules carpool.job_rules, with_outcome boolean)
RETURNS TABLE (item bigint, state text, "position" bigint, result json, error text)
LANGUAGE plpgsql STABLE AS $$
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

-- A quarter more than was asked for, so that most looks need not write.
CREATE OR REPLACE FUNCTION carpool.wanted_until(rules carpool.job_rules) RETURNS timestamptz
LANGUAGE sql AS 'SELECT clock_timestamp() + rules.abandon_after * 1.25';

-- Somebody has looked at these jobs. It waits neither for a lock nor for the disk.
CREATE OR REPLACE FUNCTION carpool.keep_wanted(owners text[], ids text[], rules carpool.job_rules)
RETURNS void LANGUAGE plpgsql AS $$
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

-- JSON fields may differ in spacing and in the order of their members.
CREATE OR REPLACE FUNCTION carpool.is_same_input(a jsonb, b jsonb, json_fields text[])
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN a = b OR (a - json_fields = b - json_fields AND NOT EXISTS (
        SELECT FROM unnest(json_fields) AS field
        WHERE (a ->> field)::jsonb IS DISTINCT FROM (b ->> field)::jsonb));
EXCEPTION WHEN data_exception THEN
    RETURN false;
END $$;

-- Returns the items that it refuses: because the line is full, or else because the id is taken.
CREATE OR REPLACE FUNCTION carpool.submit_jobs(
    items bigint[], owners text[], ids text[], rules carpool.job_rules, inputs jsonb[],
    json_fields text[])
RETURNS TABLE (item bigint, is_full boolean) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION carpool.end_job(
    its_pipeline text, its_owner text, its_id text, its_state text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE carpool.jobs SET state = its_state, ended_at = clock_timestamp(), wanted_until = NULL
    WHERE (id, owner, pipeline) = (its_id, its_owner, its_pipeline);
END $$;

-- A running job keeps its slot until its runner has stopped it, but can no longer commit.
CREATE OR REPLACE FUNCTION carpool.cancel_jobs(owners text[], ids text[], rules carpool.job_rules)
RETURNS void LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION carpool.require_turn(has_turn boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT has_turn THEN
        RAISE 'the job has ended, or runs elsewhere' USING ERRCODE = 'P0CP2';
    END IF;
END $$;

-- The first statement of an SQL job's transaction. The name lets any replica find its backend.
CREATE OR REPLACE FUNCTION carpool.begin_run(its_run uuid, rules carpool.job_rules) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('application_name', 'carpool job ' || its_run, true);
    PERFORM FROM carpool.jobs
    WHERE (pipeline, run) = (rules.pipeline, its_run) AND state = 'running';
    PERFORM carpool.require_turn(FOUND);
END $$;

-- Gives the slot of a run that is done to the next job, so that one flush of the log serves both.
-- Its replica hears of that when it next tends the line, which would otherwise do this.
CREATE OR REPLACE FUNCTION carpool.pass_slot(its_run uuid, me uuid, rules carpool.job_rules)
RETURNS void LANGUAGE plpgsql AS $$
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

-- Says how a run ended: 'done', 'failed' or 'lost'. False if the job is no longer that run's. This
-- is the fence: a command calls it in its own transaction, and commits only if it is true.
CREATE OR REPLACE FUNCTION carpool.report_run(
    its_run uuid, ending text, detail text, rules carpool.job_rules)
RETURNS boolean LANGUAGE plpgsql AS $$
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

-- Ends a transaction that a run has left behind, with its locks. It could never have committed.
CREATE OR REPLACE FUNCTION carpool.stop_backend(its_run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
    WHERE application_name = 'carpool job ' || its_run;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN;
END $$;

-- The first runs that were claimed for `me` without its hearing, as many as one answer can bring.
CREATE OR REPLACE FUNCTION carpool.unheard_runs(
    me uuid, held uuid[], room integer, rules carpool.job_rules)
RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT run FROM (
            SELECT run, place, sum(pg_column_size(input)) OVER (ORDER BY place) AS bytes
            FROM carpool.jobs
            WHERE pipeline = rules.pipeline AND run IS NOT NULL AND runner = me
              AND run <> ALL (held) AND state = 'running' AND error IS NULL) AS unheard
        WHERE bytes <= 16 << 20 ORDER BY place LIMIT room);
END $$;

-- Frees the slots that `me` no longer holds, and those whose lease has run out. A job that has not
-- ended goes back to its old place, which this returns. Only a lost run counts as an attempt.
-- Nobody could renew while the database was down, so leases get their full time after its start.
CREATE OR REPLACE FUNCTION carpool.release_runs(me uuid, held uuid[], rules carpool.job_rules)
RETURNS bigint[] LANGUAGE plpgsql AS $$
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

-- Returns the places of the jobs that it abandons.
CREATE OR REPLACE FUNCTION carpool.abandon_jobs(rules carpool.job_rules) RETURNS bigint[]
LANGUAGE plpgsql AS $$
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

-- Gives `me` the first jobs in line, as far as there are slots, and returns their places. It passes
-- over any that are yet to be abandoned, and stops before the inputs could overfill one answer.
CREATE OR REPLACE FUNCTION carpool.claim_jobs(me uuid, room integer, rules carpool.job_rules)
RETURNS bigint[] LANGUAGE plpgsql AS $$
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

-- A fifth more than was asked for, so that most renewals need not write.
CREATE OR REPLACE FUNCTION carpool.renew_lease(me uuid, rules carpool.job_rules) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Only so many, and so many bytes, or a backlog could keep every tending from ending in time.
CREATE OR REPLACE FUNCTION carpool.forget_old_jobs(rules carpool.job_rules) RETURNS void
LANGUAGE plpgsql AS $$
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

-- All that a replica does for a line, now and then. `held` names every run that it has, and it can
-- take `room` more. Doing it twice does no harm, and with nothing to do it writes nothing.
CREATE OR REPLACE FUNCTION carpool.tend_line(
    me uuid, held uuid[], room integer, rules carpool.job_rules)
RETURNS void LANGUAGE plpgsql AS $$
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

-- A row with the line's length; then, in order, the runs that `me` should be running. One that is
-- not `held` has a row for each field.
CREATE OR REPLACE FUNCTION carpool.runs_of(me uuid, held uuid[], rules carpool.job_rules)
RETURNS TABLE (queued bigint, run text, id text, field text, value text)
LANGUAGE plpgsql STABLE AS $$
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
