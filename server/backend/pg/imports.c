#include "server/backend/pg/imports.h"

#include "server/backend/pg/sequences.h"
#include "server/backend/pg/sql/oids.h"
#include "server/core/core.h"

enum {
    INPUT_COUNT = 5,
};

/* A step is much work already, so each has a transaction of its own. */
const struct pipeline_config imports_config = {
    .settings =
        {
            .name = CORE_IMPORTS_PIPELINE,
            .is_hidden = true,
            .batch_size = 1,
            .max_concurrency = 2,
            .capacity = 4096,
            .timeout_us = 30 * 1000 * 1000,
        },
};

static const struct column bigint = {
    .name = "",
    .type = {FIELD_INTEGER, OID_INT8, "bigint", "bigint", "bigint", .is_bounded = true, .lowest = 0,
             .highest = (INT64_C(1) << 36) - 1},
};
static const struct column boolean = {
    .name = "",
    .type = {FIELD_BOOLEAN, OID_BOOL, "boolean", "boolean", "boolean", .is_bounded = true},
};
static const struct column text = {
    .name = "",
    .type = {FIELD_TEXT, OID_TEXT, "text", "text", "text", .is_string = true},
};
static const struct column bytea = {
    .name = "",
    .type = {FIELD_BYTES, OID_BYTEA, "bytea", "bytea", "bytea", .is_bounded = false},
};

/* In the order of carpool.track_import's inputs, and of its outputs. */
static const struct {
    const char *name;
    const struct column *column;
    bool is_output;
} fields[] = {
    {"step", &text, false},        {"producer", &text, true},      {"generation", &bigint, true},
    {"first", &bigint, false},     {"digests", &text, false},      {"is_adopted", &boolean, true},
    {"slot_count", &bigint, true}, {"written_end", &bigint, true}, {"marks", &bytea, true},
};

struct source *imports_source(void)
{
    struct source *source = source_new();
    source->schema.kind = SCHEMA_COMMAND;
    source->schema.writable = true;
    source_reserve(source, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const uint16_t number = source_add_field(source, fields[i].name, fields[i].column);
        source->fields[number].input = i < INPUT_COUNT;
        source->fields[number].nullable = i >= INPUT_COUNT;
        if (fields[i].is_output) {
            source_add_output(source, number);
        }
    }
    return source;
}

void run_import_step(struct trip *trip)
{
    sequences_run_statement(
        trip,
        "SELECT n, result.* FROM unnest($1::int8[], $2::text[], $3::text[], $4::int8[],"
        " $5::int8[], $6::text[], $7::text[], $8::text[])"
        " AS b(n, step, producer, generation, first, digests, owner, name),"
        " carpool.track_import(owner, name, step, b.producer, b.generation, first,"
        " digests::int8[]) AS result",
        INPUT_COUNT);
}
