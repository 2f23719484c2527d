/* A job's own query or command: a trip whose batch is that one job. */
#include "server/backend/pg/own_sql/run_own_sql.h"
#include "server/backend/pg/table/runners.h"
#include "server/base/memory.h"
#include "server/core/batch/tuning.h"
#include "server/jobs/run.h"

enum {
    /* The runner keeps the time limit. The trip's own deadline is for a COMMIT that hangs. */
    DEADLINE_SLACK_US = 1000 * 1000,
};

static struct run *run_of_batch(struct batch *batch)
{
    return CONTAINER_OF(batch, struct run, batch);
}

/* The run's token and the rules. */
static struct params *params_of_run(struct trip *trip)
{
    struct params *params = trip_new_params(trip);
    params_add_text(params, run_of_batch(trip->batch)->token);
    params_add_text(params, run_of_batch(trip->batch)->queue->rules);
    return params;
}

/* Without the position that a batch puts before each. */
static struct buffer copy_rows(const struct batch *batch)
{
    struct buffer rows = {0};
    struct carpool_text rest = buffer_text(&batch->rows);
    uint32_t position = 0;
    struct carpool_text row;
    while (wire_take(&rest, &position, sizeof position) && wire_take_text(&rest, &row)) {
        wire_put_text(&rows, row);
    }
    memory_require(!rows.failed);
    return rows;
}

/* The result is stored in the command's own transaction, which fails unless the job is still this
 * run's. So its effect and its result commit together, and once. */
static void commit_with_result(struct trip *trip)
{
    struct buffer *result = trip_new_sql(trip);
    struct buffer rows = copy_rows(trip->batch);
    const bool fits = run_put_result(result, run_of_batch(trip->batch), buffer_text(&rows));
    buffer_free(&rows);
    if (!fits) {
        trip_abandon(trip, CARPOOL_TOO_LARGE, JOB_RESULT_TOO_LARGE);
        trip_lose(trip);
        return;
    }
    const struct statement report = {
        .sql = "SELECT carpool.require_turn(carpool.report_run("
               "$1::text::uuid, 'done', $3, $2::text::carpool.job_rules))",
        .params = params_of_run(trip),
    };
    params_add_bytes(report.params, buffer_text(result));
    connection_send(trip->connection, &report);
    trip_commit(trip);
}

static void send_job(struct trip *trip)
{
    const bool is_command = trip->batch->kind == BATCH_WRITE;
    run_of_batch(trip->batch)->trip = trip;
    if (trip->batch->kind == BATCH_IDENTIFY) {
        run_identify(trip);
        return;
    }
    if (is_command) {
        trip_send_begin(trip);
    } else {
        trip_send_settings(trip);
    }
    const struct statement begin = {
        .sql = "SELECT carpool.begin_run($1::text::uuid, $2::text::carpool.job_rules)",
        .params = params_of_run(trip),
    };
    connection_send(trip->connection, &begin);
    own_sql_send(trip);
    trip_end_round(trip, is_command ? commit_with_result : trip_succeed);
}

/* A job waits for locks as long as it may run. So SQL that met a lock timeout had set its own. */
static struct carpool_outcome outcome_of_trip(const struct run *run, enum verdict verdict)
{
    if (verdict == VERDICT_LOCKED) {
        return outcome_of(CARPOOL_TIMEOUT,
                          "the job's SQL did not get a lock, and would not wait for it");
    }
    const char *message = run->entry.message != NULL ? run->entry.message : "";
    return verdict == VERDICT_DONE ? outcome_of(run->entry.status, message) : run->batch.failure;
}

static void on_trip_finished(struct batch *batch, enum verdict verdict)
{
    struct run *run = run_of_batch(batch);
    struct buffer rows = copy_rows(batch);
    buffer_free(&batch->rows);
    run->trip = NULL;
    if (verdict == VERDICT_DONE && batch->kind == BATCH_IDENTIFY) {
        run->key_hash = run->entry.key_hash;
        run->key_turn = KEY_WAITING;
        batch->attempts = 0;
        runner_wake(run->queue);
    } else if (verdict == VERDICT_RETRYABLE && tuning_retries(batch->attempts, true) &&
               !run_must_stop(run->state)) {
        run->queue->counters->retries++;
        sql_work_start(run);
    } else {
        run_end_work(run, outcome_of_trip(run, verdict), buffer_text(&rows));
    }
    buffer_free(&rows);
}

static void on_room(struct pool_waiter *waiter)
{
    struct run *run = CONTAINER_OF(waiter, struct run, waiter);
    const struct schema *schema = &run->queue->sql->source->schema;
    if (!run_begin_work(run, schema)) {
        return;
    }
    const int64_t timeout_us = run->queue->config->jobs.time_limit_us + DEADLINE_SLACK_US;
    const bool is_command = schema->kind == SCHEMA_COMMAND;
    if (!is_command || schema->key_count == 0 || run->queue->config->jobs.max_running == 1) {
        run->key_turn = KEY_CLEAR;
    }
    const enum batch_kind kind = is_command ? BATCH_WRITE : BATCH_READ;
    run->entry = (struct entry){
        .item = run->call->items,
        .status = is_command || schema->many ? CARPOOL_OK : CARPOOL_NOT_FOUND,
    };
    run->batch = (struct batch){
        .kind = run->key_turn == KEY_UNHASHED ? BATCH_IDENTIFY : kind,
        .entries = &run->entry,
        .count = 1,
        .attempts = run->batch.attempts + 1,
        .timeout_us = timeout_us,
        .wanted_us = timeout_us,
    };
    trip_start(run->queue->sql, &run->batch,
               (struct trip_plan){POOL_JOB, send_job, on_trip_finished});
}

void sql_work_start(struct run *run)
{
    run->waiter.on_room = on_room;
    pool_wait(run->queue->jobs->pool, &run->waiter, POOL_JOB);
}

void sql_work_take_turn(struct run *run)
{
    for (struct list *link = run->queue->runner.runs.next; link != &run->link; link = link->next) {
        const struct run *earlier = run_of(link);
        if (earlier->state.work != WORK_OVER &&
            (earlier->key_turn == KEY_UNHASHED || earlier->key_hash == run->key_hash)) {
            return;
        }
    }
    run->key_turn = KEY_CLEAR;
    sql_work_start(run);
}

void sql_work_stop(struct run *run)
{
    const char *why = "the job was stopped";
    if (run->trip == NULL) {
        run_end_work(run, outcome_of(CARPOOL_TIMEOUT, why), text_of(""));
    } else if (run->trip->phase == TRIP_RUNNING || run->trip->phase == TRIP_RECOVERING) {
        trip_abandon(run->trip, CARPOOL_TIMEOUT, why);
        connection_interrupt(run->trip->connection);
    }
}
