/* A batch of a `query` or a `command`: the user's one statement, once for each wave, or if the
 * batch is stepwise once for each request. */
#include "server/backend/pg/own_sql/run_own_sql.h"

#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/trip/stepwise.h"
#include "server/backend/pg/trip/turn.h"

static void take_row(struct trip *trip, struct entry *entry, const PGresult *result, int row)
{
    const struct schema *schema = &trip->source->schema;
    const bool is_query = schema->kind == SCHEMA_QUERY;
    if (entry->row_count == 0 || schema->many) {
        entry->status = CARPOOL_OK;
        if (is_query || entry->item->return_row) {
            trip_take_row(trip, entry, result, row, trip->source->number_column);
        }
    } else if (is_query) {
        entry->status = CARPOOL_INTERNAL;
        entry->message = "the query returned several rows for one request; set `many: true`";
    }
}

static void read_rows(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    const int number_column = trip->source->number_column;
    if (trip->batch->rows.size == 0 && !trip_check_columns(trip, result, number_column)) {
        return;
    }
    for (int row = 0; row < PQntuples(result); row++) {
        struct entry *entry = rows_numbered_entry(result, row, number_column, trip->batch);
        if (entry == NULL) {
            trip_abandon(trip, CARPOOL_INTERNAL, "the SQL returned an n that is not in `batch`");
            return;
        }
        take_row(trip, entry, result, row);
    }
}

static struct entry_group wave_from(const struct trip *trip, uint32_t start)
{
    uint32_t end = start + 1;
    while (end < trip->count && trip->entries[end]->wave == trip->entries[start]->wave) {
        end++;
    }
    return (struct entry_group){trip->batch, trip->entries + start, end - start};
}

static void send_statement(struct trip *trip, struct entry_group group)
{
    const struct source *source = trip->source;
    const bool returns_rows = source->number_column >= 0;
    if (source->schema.kind == SCHEMA_COMMAND && returns_rows) {
        for (uint32_t i = 0; i < group.count; i++) {
            group.entries[i]->status = CARPOOL_NOT_FOUND;
        }
    }
    const struct statement own = {
        .sql = source->statement,
        .read = returns_rows ? read_rows : NULL,
        .subject = group.count == 1 ? trip_subject_of(trip, group.entries[0]) : 0,
        .streams = !source->outputs_bounded,
    };
    trip_send_batch(trip, own, shape_of_item(group.entries[0]->item), group);
}

void own_sql_send(struct trip *trip)
{
    for (uint32_t sent = 0; sent < trip->count;) {
        const struct entry_group wave = wave_from(trip, sent);
        send_statement(trip, wave);
        if (sent == 0 && wave.count < trip->count) {
            trip_send_deferred_checks(trip, 0);
        }
        sent += wave.count;
    }
}

static void send_stepwise(struct trip *trip)
{
    for (uint32_t i = 0; i < trip->count; i++) {
        send_statement(trip, (struct entry_group){trip->batch, trip->entries + i, 1});
        stepwise_send_end_of_write(trip, i);
    }
}

static void after_command(struct trip *trip);

static void send_command(struct trip *trip)
{
    trip_send_begin(trip);
    turn_send_take(trip);
    if (trip->source->schema.stepwise_reason != NULL) {
        send_stepwise(trip);
    } else {
        own_sql_send(trip);
    }
    trip_send_fingerprint(trip);
    trip_end_round(trip, after_command);
}

/* NOT_FOUND says that nothing was changed, but the statement may have changed something for a
 * request whose `n` it did not return. So the others run again without those. One that ran after
 * other statements may be NOT_FOUND only because of what is now rolled back, and has to try alone.
 */
static void after_command(struct trip *trip)
{
    const bool is_stepwise = trip->source->schema.stepwise_reason != NULL;
    uint32_t found_count = 0;
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        if (entry->status != CARPOOL_NOT_FOUND) {
            trip->entries[found_count++] = entry;
        } else if (entry->wave > 0 || (is_stepwise && trip->count > 1)) {
            trip_start_over(trip, entry);
            return;
        }
    }
    if (found_count == trip->count) {
        trip_commit(trip);
        return;
    }
    trip->count = found_count;
    batch_clear_rows(trip->batch);
    trip_send_rollback(trip);
    if (found_count > 0) {
        send_command(trip);
    } else {
        trip_send_begin(trip);
        trip_commit(trip);
    }
}

void run_own_sql(struct trip *trip)
{
    if (trip->batch->kind == BATCH_READ) {
        trip_send_settings(trip);
        own_sql_send(trip);
        trip_end_round(trip, trip_succeed);
    } else {
        send_command(trip);
    }
}
