/* A batch of a `query` or a `command`: the user's one statement, once for each wave. */
#include "server/backend/pg/rows.h"
#include "server/backend/pg/trip.h"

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

static void read_rows(struct listener *listener, uint32_t subject, const PGresult *result)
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

static struct riders wave_from(const struct trip *trip, uint32_t start)
{
    uint32_t end = start + 1;
    while (end < trip->count && trip->entries[end]->wave == trip->entries[start]->wave) {
        end++;
    }
    return (struct riders){trip->batch, trip->entries + start, end - start};
}

void own_sql_send(struct trip *trip)
{
    const struct source *source = trip->source;
    const bool returns_rows = source->number_column >= 0;
    if (source->schema.kind == SCHEMA_COMMAND && returns_rows) {
        for (uint32_t i = 0; i < trip->count; i++) {
            trip->entries[i]->status = CARPOOL_NOT_FOUND;
        }
    }
    const struct statement own = {
        .sql = source->statement,
        .read = returns_rows ? read_rows : NULL,
        .streams = !source->outputs_bounded,
    };
    for (uint32_t sent = 0; sent < trip->count;) {
        const struct riders wave = wave_from(trip, sent);
        trip_send_batch(trip, own, shape_of_item(wave.entries[0]->item), wave);
        if (sent == 0 && wave.count < trip->count) {
            trip_send_deferred_checks(trip);
        }
        sent += wave.count;
    }
}

void run_own_sql(struct trip *trip)
{
    const bool is_command = trip->batch->kind == BATCH_WRITE;
    if (is_command) {
        trip_send_begin(trip);
    } else {
        trip_send_settings(trip);
    }
    own_sql_send(trip);
    trip_end_round(trip, is_command ? trip_commit : trip_succeed);
}
