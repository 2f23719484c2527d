/* The trips that change nothing and take one round. */
#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/table/runners.h"
#include "server/core/batch/key_sort.h"

enum {
    /* A changed type shows in a read's own result, but a new column only in the fingerprint. */
    VERIFY_INTERVAL_US = 10 * 1000,
};

static bool begin_rows(struct trip *trip, const PGresult *result)
{
    const struct source *source = trip->source;
    /* The items have left the CPU's cache while the database worked. Fetched in one sweep, their
     * misses overlap; found row by row, each would be waited for. */
    for (uint32_t i = 0; i < trip->batch->count; i++) {
        __builtin_prefetch(trip->batch->entries[i].item->cells);
    }
    trip->is_outdated |=
        source->reads_by_key && PQftype(result, 0) != source->columns[0].type.base_oid;
    return trip_check_columns(trip, result, 0);
}

static void read_rows(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    const struct source *source = trip->source;
    if (trip->batch->rows.size == 0 && !begin_rows(trip, result)) {
        return;
    }
    const int row_count = PQntuples(result);
    for (int row = 0; row < row_count; row++) {
        struct entry *entry = source->reads_by_key
                                  ? rows_keyed_entry(result, row, source, trip->batch)
                                  : rows_numbered_entry(result, row, 0, trip->batch);
        if (entry == NULL) {
            trip->is_outdated = true;
        } else if (entry->row_count == 0) {
            entry->status = CARPOOL_OK;
            trip_take_row(trip, entry, result, row, 0);
        }
    }
}

void run_read(struct trip *trip)
{
    const struct source *source = trip->source;
    struct statement read = {
        .sql = source->statement,
        .read = read_rows,
        .streams = !source->outputs_bounded,
    };
    key_sort(trip->entries, trip->count);
    trip_send_settings(trip);
    if (source->reads_by_key) {
        read.params = trip_new_params(trip);
        params_add_keys(read.params, source, trip_group(trip));
        connection_send(trip->connection, &read);
    } else {
        trip_send_batch(trip, read, shape_of_key(source), trip_group(trip));
    }
    if (trip->batch->sent_us - trip->pipeline->verified_us >= VERIFY_INTERVAL_US) {
        trip_send_fingerprint(trip);
    }
    trip_end_round(trip, trip_succeed);
}

static void read_hashes(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    for (int row = 0; row < PQntuples(result); row++) {
        rows_numbered_entry(result, row, 0, trip_of(listener)->batch)->key_hash =
            (uint64_t)rows_integer(result, row, 1);
    }
}

void run_identify(struct trip *trip)
{
    trip_send_settings(trip);
    struct buffer *sql = trip_new_sql(trip);
    sql_put_identify(sql, trip->source);
    trip_send_batch(trip, (struct statement){.sql = buffer_string(sql), .read = read_hashes},
                    shape_of_key(trip->source), trip_group(trip));
    trip_end_round(trip, trip_succeed);
}

/* For a query there is nothing to compare, but an answer still shows that the database is there. */
void run_verify(struct trip *trip)
{
    if (trip->source->fingerprint != NULL) {
        trip_send_fingerprint(trip);
    } else {
        connection_send(trip->connection, &(struct statement){.sql = "SELECT 1"});
    }
    trip_end_round(trip, trip_succeed);
}
