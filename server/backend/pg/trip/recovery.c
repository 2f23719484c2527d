/* After a round has failed: rolls back, and finds out what core needs to know. That is which item
 * failed, which rows are locked, which field of a lone item is at fault, or that the table has
 * changed. */
#include <stdlib.h>

#include "server/backend/pg/catalog/catalog.h"
#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/trip/numbering.h"
#include "server/backend/pg/trip/turn.h"
#include "server/log/log.h"

/* The subject of a trial is its field's number plus this, since other statements have 0. */
enum {
    FIRST_TRIAL = 1,
};

/* Lives in the trip's arena. */
struct recovery {
    PGresult *cause; /* the error that it is about; NULL if the source was found outdated */
    uint32_t cause_subject;
    struct source *reloaded;
    char *reload_error;
};

void recovery_free(struct recovery *recovery)
{
    if (recovery != NULL) {
        PQclear(recovery->cause);
        free(recovery->reload_error);
    }
}

static void finish_unavailable(struct trip *trip, enum verdict verdict, const char *message)
{
    trip->batch->failure = outcome_of(CARPOOL_UNAVAILABLE, message);
    trip_finish(trip, verdict, !connection_in_transaction(trip->connection));
}

static void retry_under_new_source(struct trip *trip)
{
    finish_unavailable(trip, VERDICT_RETRYABLE, "the table keeps changing; not applied");
}

static void load_source(void *argument, PGconn *session)
{
    struct trip *trip = argument;
    struct catalog_error error;
    trip->recovery->reloaded = catalog_load(session, trip->pipeline->config,
                                            trip->pipeline->postgres->config->pooler, &error);
    trip->recovery->reload_error = error.message;
}

static void on_source_loaded(void *argument)
{
    struct trip *trip = argument;
    struct pg_pipeline *pipeline = trip->pipeline;
    if (trip->recovery->reloaded == NULL) {
        log_error("pipeline %s no longer fits the database: %s", pipeline->config->settings.name,
                  trip->recovery->reload_error);
        finish_unavailable(trip, VERDICT_REFUSED, trip->recovery->reload_error);
        return;
    }
    log_info("pipeline %s: read its definition from the database again",
             pipeline->config->settings.name);
    reach_log(&trip->recovery->reloaded->schema, pipeline->config->settings.name);
    handler_set_schema(&pipeline->handler, &trip->recovery->reloaded->schema);
    source_release(pipeline->source);
    pipeline->source = trip->recovery->reloaded;
    pool_outdate_statements(pipeline->postgres->pool);
    turn_assign_locks(pipeline->postgres);
    retry_under_new_source(trip);
}

static void reload(struct trip *trip)
{
    if (trip->source != trip->pipeline->source) {
        retry_under_new_source(trip);
    } else if (!connection_offload(trip->connection, load_source, on_source_loaded, trip)) {
        finish_unavailable(trip, VERDICT_REFUSED, "no file descriptor or thread is left");
    }
}

/* PostgreSQL names a column; callers know it as a field. */
static struct carpool_text field_of_column(const struct source *source, const PGresult *error)
{
    const struct carpool_text column = error_field(error, PG_DIAG_COLUMN_NAME);
    for (uint16_t i = 0; i < source->schema.field_count; i++) {
        if (text_is(column, source->columns[i].name)) {
            return source->fields[i].name;
        }
    }
    return text_of("");
}

/* Nobody is at fault if the turn did not come, and nor is an upsert whose row has just appeared. */
static bool only_lost_out(const struct trip *trip)
{
    const struct error_meaning meaning = error_meaning(trip->recovery->cause);
    return (trip->recovery->cause_subject == TRIP_SUBJECT_TURN &&
            meaning.verdict == VERDICT_LOCKED) ||
           (trip->may_lose_race && meaning.status == CARPOOL_ALREADY_EXISTS);
}

static void conclude(struct trip *trip)
{
    if (numbering_found_resend(trip)) {
        trip_finish(trip, VERDICT_DONE, !connection_in_transaction(trip->connection));
        return;
    }
    if (trip->is_outdated) {
        reload(trip);
        return;
    }
    if (only_lost_out(trip)) {
        finish_unavailable(trip, VERDICT_RETRYABLE, "other writes kept coming first; not applied");
        return;
    }
    const struct error_meaning meaning = error_meaning(trip->recovery->cause);
    trip->batch->culprit = trip_entry_of(trip, trip->recovery->cause_subject);
    struct carpool_outcome *failure = &trip->batch->failure;
    *failure = error_outcome(trip->recovery->cause, meaning.status);
    const struct carpool_text field = field_of_column(trip->source, trip->recovery->cause);
    if (field.size > 0) {
        failure->field = field;
    } else if (trip->error != NULL && trip->error_subject >= FIRST_TRIAL &&
               text_equal(error_field(trip->error, PG_DIAG_SQLSTATE), failure->sqlstate)) {
        failure->status = CARPOOL_INVALID;
        failure->field = trip->source->fields[trip->error_subject - FIRST_TRIAL].name;
    }
    /* A query that tries to write gets the same SQLSTATE as a write sent to a standby. */
    if (trip->batch->kind == BATCH_READ && text_is(failure->sqlstate, "25006")) {
        failure->status = CARPOOL_INTERNAL;
        trip_finish(trip, VERDICT_FAULT, true);
        return;
    }
    if (failure->status == CARPOOL_INTERNAL || meaning.verdict == VERDICT_REFUSED) {
        log_error("pipeline %s: a statement failed with SQLSTATE %.*s",
                  trip->pipeline->config->settings.name, TEXT_ARGS(failure->sqlstate));
    }
    trip_finish(trip, meaning.verdict,
                !meaning.spoils_connection && !connection_in_transaction(trip->connection));
}

static void read_locked(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    for (int row = 0; row < PQntuples(result); row++) {
        rows_numbered_entry(result, row, 0, trip_of(listener)->batch)->locked = true;
    }
}

static void send_find_locked(struct trip *trip)
{
    struct entry_group group = {.batch = trip->batch, .entries = trip->entries};
    for (uint32_t i = 0; i < trip->count; i++) {
        if (trip->entries[i]->item->key_count > 0) {
            trip->entries[group.count++] = trip->entries[i];
        }
    }
    trip_send_settings(trip);
    struct buffer *sql = trip_new_sql(trip);
    sql_put_find_locked(sql, trip->source);
    trip_send_batch(trip, (struct statement){.sql = buffer_string(sql), .read = read_locked},
                    shape_of_key(trip->source), group);
}

/* An error about a value does not say which column's it was. So try each by itself. */
static void send_trials(struct trip *trip)
{
    const struct item *item = trip->batch->entries[0].item;
    trip_send_settings(trip);
    for (uint16_t i = 0; i < item->cell_count; i++) {
        const struct shape shape = {.cells = item->cells, .first = i, .count = 1};
        struct buffer *sql = trip_new_sql(trip);
        sql_put_trial(sql, trip->source, shape);
        const struct statement trial = {
            .sql = buffer_string(sql),
            .subject = FIRST_TRIAL + item->cells[i].field,
        };
        trip_send_batch(trip, trial, shape, trip_group(trip));
    }
}

static bool is_about_a_value(const PGresult *error)
{
    return error_field(error, PG_DIAG_TABLE_NAME).size == 0;
}

/* True if it sent anything. */
static bool send_inquiry(struct trip *trip)
{
    const struct batch *batch = trip->batch;
    const enum verdict verdict = error_meaning(trip->recovery->cause).verdict;
    const bool is_table = trip->source->schema.kind == SCHEMA_TABLE;
    if (only_lost_out(trip)) {
        return false;
    }
    if (verdict == VERDICT_LOCKED && is_table && batch->kind == BATCH_WRITE && batch->count > 1) {
        send_find_locked(trip);
        return true;
    }
    if (verdict != VERDICT_FAULT || batch->count != 1) {
        return false;
    }
    const bool looks = numbering_send_second_look(trip);
    const bool tries = is_about_a_value(trip->recovery->cause);
    const bool verifies = trip->source->fingerprint != NULL;
    if (verifies) {
        trip_send_fingerprint(trip);
    }
    if (tries) {
        send_trials(trip);
    }
    return looks || verifies || tries;
}

void recovery_begin(struct trip *trip)
{
    trip->recovery = arena_take(&trip->arena, sizeof *trip->recovery);
    *trip->recovery = (struct recovery){.cause = trip->error, .cause_subject = trip->error_subject};
    trip->error = NULL;
    trip->pipeline->change_run = 0;
    if (trip->recovery->cause != NULL) {
        numbering_notice_error(trip, trip->recovery->cause);
    }
    /* Reload once for such an error. If it comes again, the schema was not the reason. */
    if (trip->recovery->cause != NULL &&
        error_meaning(trip->recovery->cause).may_be_schema_change) {
        trip->is_outdated |= trip->batch->attempts <= 1 || trip->source != trip->pipeline->source;
    }
    const bool in_transaction = connection_in_transaction(trip->connection);
    if (in_transaction) {
        trip_send_rollback(trip);
    }
    if (in_transaction && trip->recovery->cause_subject == TRIP_SUBJECT_TURN) {
        turn_send_give_up(trip);
    }
    const bool inquires = !trip->is_outdated && send_inquiry(trip);
    if (in_transaction || inquires) {
        trip_end_round(trip, conclude);
    } else {
        conclude(trip);
    }
}
