#include "server/backend/pg/sequences.h"

#include "server/backend/pg/sql/oids.h"
#include "server/backend/pg/sql/rows.h"
#include "server/core/core.h"

const struct pipeline_config sequences_config = {
    .settings =
        {
            .name = CORE_SEQUENCES_PIPELINE,
            .is_hidden = true,
            .batch_size = 256,
            .max_concurrency = 1,
            .capacity = 4096,
            .timeout_us = 30 * 1000 * 1000,
        },
};

struct source *sequences_source(void)
{
    static const struct column bigint = {
        .name = "",
        .type = {FIELD_INTEGER, OID_INT8, "bigint", "bigint", "bigint", .is_bounded = true,
                 .lowest = INT64_MIN, .highest = INT64_MAX},
    };
    struct source *source = source_new();
    source->schema.kind = SCHEMA_COMMAND;
    source->schema.writable = true;
    source_reserve(source, 2);
    struct field *count = &source->fields[source_add_field(source, "count", &bigint)];
    count->input = true;
    count->nullable = false;
    count->min = "1";
    count->max = "1000000000";
    source_add_output(source, source_add_field(source, "first", &bigint));
    return source;
}

static void read_rows(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        trip_take_row(trip, rows_numbered_entry(result, row, 0, trip->batch), result, row, 0);
    }
}

void sequences_run_statement(struct trip *trip, const char *sql, uint16_t input_count)
{
    trip_send_begin(trip);
    const struct entry_group group = {trip->batch, trip->numbered, trip->numbered_count};
    const struct statement statement = {
        .sql = sql,
        .params = trip_new_params(trip),
        .read = read_rows,
    };
    params_add_batch(statement.params, trip->source, (struct shape){.count = input_count}, group);
    params_add_producers(statement.params, group);
    connection_send(trip->connection, &statement);
    trip_end_round(trip, trip_commit);
}

void run_reserve(struct trip *trip)
{
    sequences_run_statement(trip,
                            "SELECT n, carpool.reserve(owner, name, count) "
                            "FROM unnest($1::int8[], $2::int8[], $3::text[], $4::text[]) "
                            "AS b(n, count, owner, name)",
                            1);
}
