#include "server/backend/pg/trip/trip.h"

#include <assert.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/backend/pg/connection/session_settings.h"
#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/trip/numbering.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/engine/engine.h"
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

static void enter_phase(struct trip *trip, enum trip_phase phase)
{
    static const unsigned reached_from[] = {
        [TRIP_COMMITTING] = 1U << TRIP_RUNNING,
        [TRIP_COMMITTED] = 1U << TRIP_COMMITTING,
        [TRIP_RECOVERING] = 1U << TRIP_RUNNING | 1U << TRIP_COMMITTING,
    };
    assert((reached_from[phase] & 1U << trip->phase) != 0);
    trip->phase = phase;
}

void trip_finish(struct trip *trip, enum verdict verdict, bool connection_is_sound)
{
    struct postgres *postgres = trip->pipeline->postgres;
    pool_give_back(postgres->pool, trip->connection, trip->plan.use, connection_is_sound);
    engine_read_clock(postgres->engine);
    trip->plan.finish(trip->batch, verdict);
    event_free(trip->deadline);
    source_release(trip->source);
    PQclear(trip->error);
    recovery_free(trip->recovery);
    arena_free(&trip->arena);
    free(trip);
}

void trip_succeed(struct trip *trip)
{
    trip_finish(trip, VERDICT_DONE, true);
}

static void on_round_end(struct pg_listener *listener, PGresult *error, uint32_t subject)
{
    struct trip *trip = trip_of(listener);
    trip->error = error;
    trip->error_subject = subject;
    if (trip->phase == TRIP_RECOVERING || (trip->error == NULL && !trip->is_outdated)) {
        trip->next(trip);
    } else if (trip->phase == TRIP_COMMITTED ||
               (trip->phase == TRIP_COMMITTING && trip->error != NULL &&
                error_meaning(trip->error).spoils_connection)) {
        /* This error does not show that the transaction rolled back. */
        trip_lose(trip);
    } else {
        enter_phase(trip, TRIP_RECOVERING);
        recovery_begin(trip);
    }
}

void trip_lose(struct trip *trip)
{
    const bool is_committing = trip->phase == TRIP_COMMITTING;
    if (trip->phase == TRIP_COMMITTED) {
        trip_finish(trip, VERDICT_DONE, false);
    } else if (!is_committing && trip->abandoned.status != CARPOOL_OK) {
        trip->batch->failure = trip->abandoned;
        trip_finish(trip, VERDICT_FAULT, false);
    } else {
        trip->batch->failure = error_note_lost_connection(is_committing);
        trip_finish(trip, is_committing ? VERDICT_UNKNOWN : VERDICT_RETRYABLE, false);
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

/* A trip that nobody waits for ends before the pipeline's timeout. */
static int64_t patience_us(const struct trip *trip)
{
    const struct batch *batch = trip->batch;
    if (batch->timeout_us <= SHORTEST_PATIENCE_US) {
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
    const bool is_offloaded = connection_is_offloaded(trip->connection);
    /* A COMMIT is worth hearing the end of, and work on the catalog serves later callers too. */
    if (trip->spare_us > 0 && (trip->phase == TRIP_COMMITTING || is_offloaded)) {
        set_deadline(trip, trip->spare_us);
        trip->spare_us = 0;
        return;
    }
    log_warn("pipeline %s: the database did not answer within the timeout",
             trip->pipeline->config->settings.name);
    if (is_offloaded) {
        connection_interrupt(trip->connection);
        return;
    }
    trip->abandoned = error_timed_out();
    trip_lose(trip);
}

void trip_start(struct pg_pipeline *pipeline, struct batch *batch, struct trip_plan plan)
{
    struct postgres *postgres = pipeline->postgres;
    struct connection *connection = pool_take(postgres->pool, plan.use);
    if (connection == NULL) {
        batch->failure = error_database_down();
        plan.finish(batch, VERDICT_REFUSED);
        return;
    }
    struct trip *trip = memory_new(1, sizeof *trip);
    *trip = (struct trip){
        .listener = {.on_round_end = on_round_end, .on_lost = on_lost},
        .pipeline = pipeline,
        .source = source_retain(pipeline->source),
        .batch = batch,
        .connection = connection,
        .plan = plan,
        .deadline = evtimer_new(engine_events(postgres->engine), on_deadline, trip),
        .count = batch->count,
    };
    trip->entries = arena_take(&trip->arena, batch->count * sizeof(struct entry *));
    for (uint32_t i = 0; i < batch->count; i++) {
        trip->entries[i] = &batch->entries[i];
    }
    set_deadline(trip, patience_us(trip));
    trip->spare_us = batch->timeout_us - patience_us(trip);
    batch->sent_us = engine_now_us(postgres->engine);
    connection_set_listener(connection, &trip->listener);
    if (batch->kind == BATCH_WRITE) {
        numbering_screen(trip);
    } else {
        plan.first_step(trip);
    }
}

struct buffer *trip_new_sql(struct trip *trip)
{
    buffer_clear(&trip->pipeline->postgres->sql);
    return &trip->pipeline->postgres->sql;
}

struct params *trip_new_params(struct trip *trip)
{
    params_clear(&trip->pipeline->postgres->params);
    return &trip->pipeline->postgres->params;
}

void trip_send_batch(struct trip *trip, struct statement statement, struct shape shape,
                     struct entry_group group)
{
    memory_require(!trip->pipeline->postgres->sql.failed);
    statement.params = trip_new_params(trip);
    params_add_batch(statement.params, trip->source, shape, group);
    connection_send(trip->connection, &statement);
}

void trip_send_settings(struct trip *trip)
{
    const enum schema_kind kind = trip->source->schema.kind;
    const bool is_write = trip->batch->kind == BATCH_WRITE;
    const bool pooler = trip->pipeline->postgres->config->pooler;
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
    const bool is_committed = strcmp(PQcmdStatus((PGresult *)result), "COMMIT") == 0;
    enter_phase(trip, is_committed ? TRIP_COMMITTED : TRIP_RECOVERING);
    if (!is_committed) {
        trip_abandon(trip, CARPOOL_INTERNAL, "the database rolled the transaction back");
    }
}

void trip_commit(struct trip *trip)
{
    numbering_send_record(trip);
    enter_phase(trip, TRIP_COMMITTING);
    connection_send(
        trip->connection,
        &(struct statement){.sql = "COMMIT", .is_unprepared = true, .read = read_commit});
    trip_end_round(trip, trip_succeed);
}
