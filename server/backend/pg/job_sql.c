/* A job's own query or command. Its batch is always that one job. */
#include "proto/json/write.h"
#include "server/backend/pg/job_trips.h"
#include "server/base/memory.h"

enum {
    /* The runner keeps the time limit. The trip's own deadline is for a COMMIT that hangs. */
    DEADLINE_SLACK_US = 1000 * 1000,
};

bool job_put_result(struct buffer *out, struct carpool_rows rows, bool many)
{
    json_put_rows(out, &(struct carpool_answer){.many = many}, rows);
    memory_require(!out->failed);
    return out->size <= JOB_MOST_JSON_BYTES;
}

static struct job_execution *execution_of(const struct trip *trip)
{
    return trip->batch->entries[0].item->call->context;
}

/* The run's token and the rules. */
static struct params *params_of_run(struct trip *trip)
{
    struct params *params = trip_new_params(trip);
    params_add_text(params, execution_of(trip)->token);
    params_add_text(params, execution_of(trip)->rules);
    return params;
}

static bool put_batch_result(struct buffer *out, const struct trip *trip)
{
    struct buffer rows = {0};
    struct carpool_text rest = buffer_text(&trip->batch->rows);
    uint32_t position = 0;
    struct carpool_text row;
    while (wire_take(&rest, &position, sizeof position) && wire_take_text(&rest, &row)) {
        wire_put_text(&rows, row);
    }
    memory_require(!rows.failed);
    const bool fits =
        job_put_result(out, (struct carpool_rows){rows.data, rows.size}, trip->source->schema.many);
    buffer_free(&rows);
    return fits;
}

/* The result is stored in the command's own transaction, which fails unless the job is still this
 * run's. So its effect and its result commit together, and once. */
static void commit_with_result(struct trip *trip)
{
    struct buffer *result = trip_new_sql(trip);
    if (!put_batch_result(result, trip)) {
        trip_abandon(trip, CARPOOL_TOO_LARGE, JOB_RESULT_TOO_LARGE);
        trip_lose(trip);
        return;
    }
    const struct statement report = {
        .sql = "SELECT carpool.require_turn(carpool.report_run("
               "$1::text::uuid, 'done', $3, $2::text::carpool.job_rules))",
        .params = params_of_run(trip),
    };
    params_add_text(report.params, buffer_string(result));
    connection_send(trip->connection, &report);
    trip_commit(trip);
}

static void run_job(struct trip *trip)
{
    const bool is_command = trip->batch->kind == BATCH_WRITE;
    execution_of(trip)->trip = trip;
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

static enum pool_use use_of(enum batch_kind kind)
{
    return kind == BATCH_READ || kind == BATCH_WRITE ? POOL_JOB : POOL_CHECK;
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)aside;
    return pool_has_room(CONTAINER_OF(handler, struct pg_pipeline, handler)->backend->pool,
                         use_of(kind));
}

/* A job waits for locks as long as it may run. So one that was set aside gave up by itself. */
static void start(struct handler *handler, struct batch *batch)
{
    if (batch->aside) {
        batch->failure = outcome_of(CARPOOL_TIMEOUT,
                                    "the job's SQL did not get a lock, and would not wait for it");
        batch_finish(batch, VERDICT_FAULT);
        return;
    }
    batch->lock_wait_us = 0;
    batch->timeout_us += DEADLINE_SLACK_US;
    trip_start(CONTAINER_OF(handler, struct pg_pipeline, handler), batch, use_of(batch->kind));
}

void job_sql_adopt(struct pg_pipeline *pipeline)
{
    pipeline->handler.has_room = has_room;
    pipeline->handler.start = start;
    pipeline->run = run_job;
}

/* An item is also in flight while its key is identified, which is before its first trip here. */
void job_store_interrupt(const struct call *call)
{
    struct trip *trip = ((const struct job_execution *)call->context)->trip;
    if (trip != NULL && item_is_in_flight(call->items) && !trip->commit_sent) {
        trip_abandon(trip, CARPOOL_TIMEOUT, "the job was stopped");
        connection_interrupt(trip->connection);
    }
}
