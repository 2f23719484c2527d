#include "server/backend/pg/trip/trip.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/backend/pg/connection/session_settings.h"
#include "server/backend/pg/sql/rows.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/log/log.h"

enum {
    /* Giving up costs a connection, so however short the callers' deadlines, a trip gets this. */
    SHORTEST_PATIENCE_US = 250 * 1000,
};

/* Own SQL gets the planner's usual freedom back. */
#define TRANSACTION_SETTINGS                      \
    "set_config('lock_timeout', $1, true), "      \
    "set_config('enable_seqscan', $2, true), "    \
    "set_config('enable_bitmapscan', $2, true), " \
    "CASE WHEN $3 = 'on' THEN set_config('transaction_read_only', 'on', true) END"

void trip_finish(struct trip *trip, enum verdict verdict, bool connection_is_sound)
{
    struct backend *backend = trip->pipeline->backend;
    pool_give_back(backend->pool, trip->connection, trip->use, connection_is_sound);
    engine_read_clock(backend->engine);
    batch_finish(trip->batch, verdict);
    event_free(trip->deadline);
    source_release(trip->source);
    PQclear(trip->error);
    PQclear(trip->cause);
    arena_free(&trip->arena);
    free(trip);
}

void trip_succeed(struct trip *trip)
{
    trip_finish(trip, VERDICT_DONE, true);
}

static void on_error(struct pg_listener *listener, uint32_t subject, PGresult *error)
{
    struct trip *trip = trip_of(listener);
    if (trip->error != NULL) {
        PQclear(error);
        return;
    }
    trip->error = error;
    trip->error_subject = subject;
}

static void on_round_end(struct pg_listener *listener)
{
    struct trip *trip = trip_of(listener);
    if (trip->commit_sent && trip->error != NULL &&
        (trip->is_committed || error_meaning(trip->error).spoils_connection)) {
        /* This error does not show that the transaction rolled back. */
        trip_lose(trip);
    } else if (!trip->is_recovering && (trip->error != NULL || trip->is_outdated)) {
        recovery_begin(trip);
    } else {
        trip->next(trip);
    }
}

void trip_lose(struct trip *trip)
{
    struct batch *batch = trip->batch;
    if (trip->is_committed) {
        trip_finish(trip, VERDICT_DONE, false);
    } else if (trip->commit_sent) {
        log_warn("lost a database connection during COMMIT");
        batch->failure = outcome_of(CARPOOL_UNKNOWN, "the database did not answer the COMMIT; "
                                                     "the write may have been committed");
        trip_finish(trip, VERDICT_UNKNOWN, false);
    } else if (trip->abandoned.status != CARPOOL_OK) {
        batch->failure = trip->abandoned;
        trip_finish(trip, VERDICT_FAULT, false);
    } else {
        log_warn("lost a database connection");
        batch->failure =
            outcome_of(CARPOOL_UNAVAILABLE, "the connection to the database was lost; not applied");
        trip_finish(trip, VERDICT_RETRYABLE, false);
    }
}

static void on_lost(struct pg_listener *listener)
{
    trip_lose(trip_of(listener));
}

void trip_abandon(struct trip *trip, enum carpool_status status, const char *message)
{
    trip->abandoned = outcome_of(status, message);
    connection_abandon(trip->connection);
}

static void set_deadline(struct trip *trip, int64_t after_us)
{
    const struct timeval after = clock_timeval(after_us);
    memory_require(trip->deadline != NULL && evtimer_add(trip->deadline, &after) == 0);
}

/* A trip that nobody waits for ends before the pipeline's timeout. Jobs and the like run on. */
static int64_t patience_us(const struct trip *trip)
{
    const struct batch *batch = trip->batch;
    if (trip->pipeline->run != NULL || batch->timeout_us <= SHORTEST_PATIENCE_US) {
        return batch->timeout_us;
    }
    return batch->wanted_us > SHORTEST_PATIENCE_US ? batch->wanted_us : SHORTEST_PATIENCE_US;
}

/* A hung backend still acknowledges TCP, and asking it to cancel would block. So hang up. */
static void on_deadline(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct trip *trip = argument;
    /* A COMMIT is worth hearing the end of, and work on the catalog serves later callers too. */
    if (trip->spare_us > 0 && (trip->commit_sent || trip->lent_session != NULL)) {
        set_deadline(trip, trip->spare_us);
        trip->spare_us = 0;
        return;
    }
    log_warn("pipeline %s: the database did not answer within the timeout",
             trip->pipeline->config->settings.name);
    if (trip->lent_session != NULL) {
        connection_interrupt(trip->connection);
        return;
    }
    trip->abandoned =
        outcome_of(CARPOOL_TIMEOUT, "the database did not answer within the timeout; not applied");
    trip_lose(trip);
}

static void take_first_step(struct trip *trip)
{
    connection_refresh(trip->connection, trip->batch->sent_us,
                       trip->pipeline->backend->schema_epoch);
    if (trip->batch->kind == BATCH_VERIFY) {
        run_verify(trip);
    } else if (trip->batch->kind == BATCH_IDENTIFY) {
        run_identify(trip);
    } else if (trip->pipeline->run != NULL) {
        trip->pipeline->run(trip);
    } else if (trip->source->schema.kind != SCHEMA_TABLE) {
        run_own_sql(trip);
    } else if (trip->batch->kind == BATCH_READ) {
        run_read(trip);
    } else if (trip->source->schema.stepwise_reason != NULL) {
        run_stepwise(trip);
    } else {
        run_write(trip);
    }
}

void trip_start(struct pg_pipeline *pipeline, struct batch *batch, enum pool_use use)
{
    struct backend *backend = pipeline->backend;
    struct connection *connection = pool_take(backend->pool, use);
    if (connection == NULL) {
        batch->failure = outcome_of(CARPOOL_UNAVAILABLE, "the database is down; not applied");
        batch_finish(batch, VERDICT_REFUSED);
        return;
    }
    struct trip *trip = memory_new(1, sizeof *trip);
    *trip = (struct trip){
        .listener = {.on_error = on_error, .on_round_end = on_round_end, .on_lost = on_lost},
        .pipeline = pipeline,
        .source = source_retain(pipeline->source),
        .batch = batch,
        .connection = connection,
        .use = use,
        .deadline = evtimer_new(engine_events(backend->engine), on_deadline, trip),
        .count = batch->count,
    };
    trip->entries = arena_take(&trip->arena, batch->count * sizeof(struct entry *));
    for (uint32_t i = 0; i < batch->count; i++) {
        trip->entries[i] = &batch->entries[i];
    }
    set_deadline(trip, patience_us(trip));
    trip->spare_us = batch->timeout_us - patience_us(trip);
    batch->sent_us = engine_now_us(backend->engine);
    connection_set_listener(connection, &trip->listener);
    if (batch->kind == BATCH_WRITE) {
        ledger_screen(trip, take_first_step);
    } else {
        take_first_step(trip);
    }
}

struct buffer *trip_new_sql(struct trip *trip)
{
    buffer_clear(&trip->pipeline->backend->sql);
    return &trip->pipeline->backend->sql;
}

struct params *trip_new_params(struct trip *trip)
{
    params_clear(&trip->pipeline->backend->params);
    return &trip->pipeline->backend->params;
}

void trip_send_batch(struct trip *trip, struct statement statement, struct shape shape,
                     struct entry_group group)
{
    memory_require(!trip->pipeline->backend->sql.failed);
    statement.params = trip_new_params(trip);
    params_add_batch(statement.params, trip->source, shape, group);
    connection_send(trip->connection, &statement);
}

void trip_send_settings(struct trip *trip)
{
    const enum schema_kind kind = trip->source->schema.kind;
    const bool is_write = trip->batch->kind == BATCH_WRITE;
    const bool pooler = trip->pipeline->backend->config->pooler;
    if (kind == SCHEMA_TABLE && !is_write && !pooler) {
        return;
    }
    char lock_timeout[sizeof "9223372036854775807us"];
    (void)snprintf(lock_timeout, sizeof lock_timeout, "%" PRId64 "us",
                   is_write ? trip->batch->lock_wait_us : 0);
    const struct statement statement = {
        .sql = pooler ? "SELECT " SESSION_SETTINGS("true") ", " TRANSACTION_SETTINGS
                      : "SELECT " TRANSACTION_SETTINGS,
        .params = trip_new_params(trip),
    };
    params_add_text(statement.params, lock_timeout);
    params_add_text(statement.params, kind == SCHEMA_TABLE ? "off" : "on");
    params_add_text(statement.params, kind == SCHEMA_QUERY ? "on" : "off");
    connection_send(trip->connection, &statement);
}

static void send_simple(struct trip *trip, const char *sql)
{
    connection_send(trip->connection, &(struct statement){.sql = sql, .is_unprepared = true});
}

void trip_send_begin(struct trip *trip)
{
    send_simple(trip, "BEGIN");
    trip_send_settings(trip);
}

void trip_send_rollback(struct trip *trip)
{
    send_simple(trip, "ROLLBACK");
}

void trip_send_sql(struct trip *trip, const char *sql, uint32_t subject)
{
    connection_send(trip->connection, &(struct statement){.sql = sql, .subject = subject});
}

void trip_send_deferred_checks(struct trip *trip, uint32_t subject)
{
    trip_send_sql(trip, "SET CONSTRAINTS ALL IMMEDIATE", subject);
}

static void run_again(struct trip *trip)
{
    trip->batch->failure = outcome_of(CARPOOL_UNAVAILABLE, "the batch must run again; not applied");
    trip_finish(trip, trip->batch->culprit != NULL ? VERDICT_FAULT : VERDICT_RETRYABLE, true);
}

void trip_start_over(struct trip *trip, const struct entry *culprit)
{
    trip->batch->culprit = trip->batch->count > 1 ? culprit : NULL;
    trip_send_rollback(trip);
    trip_end_round(trip, run_again);
}

static void read_fingerprint(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    if (strcmp(PQgetvalue(result, 0, 0), trip->source->fingerprint) != 0) {
        trip->is_outdated = true;
    } else if (trip->batch->sent_us > trip->pipeline->verified_us) {
        trip->pipeline->verified_us = trip->batch->sent_us;
    }
}

void trip_send_fingerprint(struct trip *trip)
{
    const struct statement statement = {
        .sql = trip->source->reach.fingerprint,
        .params = trip_new_params(trip),
        .read = read_fingerprint,
    };
    params_add_text(statement.params, trip->source->reach.objects);
    if (trip->source->table != NULL) {
        params_add_text(statement.params, trip->source->table);
    }
    connection_send(trip->connection, &statement);
}

void trip_end_round(struct trip *trip, void (*next)(struct trip *trip))
{
    trip->next = next;
    connection_end_round(trip->connection);
}

static void run_work(void *argument)
{
    struct trip *trip = argument;
    trip->work(trip, trip->lent_session);
}

static void on_work_done(void *argument)
{
    struct trip *trip = argument;
    trip->lent_session = NULL;
    connection_take_back(trip->connection);
    trip->next(trip);
}

void trip_offload(struct trip *trip, void (*work)(struct trip *trip, PGconn *session),
                  void (*next)(struct trip *trip))
{
    trip->work = work;
    trip->next = next;
    trip->lent_session = connection_lend(trip->connection);
    if (offload_start(engine_events(trip->pipeline->backend->engine), run_work, on_work_done,
                      trip) == NULL) {
        connection_take_back(trip->connection);
        trip->batch->failure =
            outcome_of(CARPOOL_UNAVAILABLE, "no file descriptor or thread is left");
        trip_finish(trip, VERDICT_REFUSED, true);
    }
}

bool trip_check_columns(struct trip *trip, const PGresult *result, int number_column)
{
    trip->is_outdated |= !rows_match_source(result, trip->source, number_column);
    return !trip->is_outdated;
}

void trip_take_row(struct trip *trip, struct entry *entry, const PGresult *result, int row,
                   int number_column)
{
    const size_t start = batch_begin_row(trip->batch, entry);
    rows_put_fields(result, row, trip->source, number_column, &trip->batch->rows);
    if (!batch_end_row(trip->batch, entry, start)) {
        trip_abandon(trip, CARPOOL_TOO_LARGE, "the answer would pass 64 MiB");
    }
}

/* In a failed transaction COMMIT succeeds, and only its tag says that it rolled back. */
static void read_commit(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    trip->is_committed = strcmp(PQcmdStatus((PGresult *)result), "COMMIT") == 0;
    if (!trip->is_committed) {
        trip->commit_sent = false;
        trip_abandon(trip, CARPOOL_INTERNAL, "the database rolled the transaction back");
    }
}

void trip_commit(struct trip *trip)
{
    ledger_send_record(trip);
    trip->commit_sent = true;
    connection_send(
        trip->connection,
        &(struct statement){.sql = "COMMIT", .is_unprepared = true, .read = read_commit});
    trip_end_round(trip, trip_succeed);
}
