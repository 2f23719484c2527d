#include "server/backend/pg/sql/rows.h"

#include "proto/json/null.h"
#include "server/backend/pg/sql/oids.h"
#include "server/backend/pg/sql/times.h"
#include "server/base/memory.h"

static int column_of_output(int output, int number_column)
{
    return output < number_column ? output : output + 1;
}

/* Our own SQL names each column, and so does the SELECT that turns arrays into JSON. The user's may
 * say `*`, and then another column can take the place of one of the same type. */
static bool column_matches(const PGresult *result, int position, const struct source *source,
                           const struct column *column)
{
    if (column->type.field_type == FIELD_ARRAY) {
        return PQftype(result, position) == OID_JSON;
    }
    return PQftype(result, position) == column->type.base_oid &&
           (source->schema.kind == SCHEMA_TABLE ||
            strcmp(PQfname(result, position), column->name) == 0);
}

bool rows_match_source(const PGresult *result, const struct source *source, int number_column)
{
    if (PQnfields(result) != source->output_count + 1) {
        return false;
    }
    for (uint16_t i = 0; i < source->output_count; i++) {
        const struct column *column = &source->columns[source->outputs[i]];
        if (!column_matches(result, column_of_output(i, number_column), source, column)) {
            return false;
        }
    }
    return true;
}

static struct carpool_text text_at(const PGresult *result, int row, int column)
{
    return (struct carpool_text){PQgetvalue(result, row, column),
                                 (size_t)PQgetlength(result, row, column)};
}

/* PostgreSQL's own digits need none of strtoll's checks, which would double the cost of a row. */
int64_t rows_integer(const PGresult *result, int row, int column)
{
    const char *digit = PQgetvalue(result, row, column);
    const bool is_negative = *digit == '-';
    uint64_t magnitude = 0;
    for (digit += is_negative; *digit != '\0'; digit++) {
        magnitude = magnitude * 10 + (uint64_t)(*digit - '0');
    }
    return (int64_t)(is_negative ? -magnitude : magnitude);
}

struct entry *rows_numbered_entry(const PGresult *result, int row, int number_column,
                                  const struct batch *batch)
{
    const int64_t number = rows_integer(result, row, number_column);
    return number >= 1 && number <= batch->count ? &batch->entries[number - 1] : NULL;
}

struct entry *rows_keyed_entry(const PGresult *result, int row, const struct source *source,
                               const struct batch *batch)
{
    if (source->fields[0].type == FIELD_INTEGER) {
        const struct cell key = {.form = CELL_INTEGER, .integer = rows_integer(result, row, 0)};
        return batch_find(batch, &key, 1);
    }
    const struct carpool_text text = text_at(result, row, 0);
    const struct cell key = {.form = CELL_BYTES, .size = (uint32_t)text.size, .bytes = text.data};
    return batch_find(batch, &key, 1);
}

static void put_bytea(struct buffer *out, struct carpool_text name, const char *escaped)
{
    struct carpool_value value = {.type = CARPOOL_BYTES};
    unsigned char *bytes = PQunescapeBytea((const unsigned char *)escaped, &value.text.size);
    memory_require(bytes != NULL);
    value.text.data = (const char *)bytes;
    row_put_field(out, name, &value);
    PQfreemem(bytes);
}

static void put_times(struct buffer *out, struct carpool_text name, struct carpool_text json)
{
    struct buffer in_utc = {0};
    times_put_array(&in_utc, json);
    memory_require(!in_utc.failed);
    row_put_field(out, name, &(struct carpool_value){CARPOOL_JSON, .text = buffer_text(&in_utc)});
    buffer_free(&in_utc);
}

static void put_field(const PGresult *result, int row, int column, const struct source *source,
                      uint16_t number, struct buffer *out)
{
    const struct field *field = &source->fields[number];
    char timestamp[TIME_TEXT_SIZE];
    struct carpool_value value = {
        .type = field_type_in_answers(field->type),
        .text = text_at(result, row, column),
    };
    if (value.text.size == 0 && PQgetisnull(result, row, column)) {
        value.type = CARPOOL_NULL;
    } else if (field->type == FIELD_INTEGER) {
        value.integer = rows_integer(result, row, column);
    } else if (field->type == FIELD_BOOLEAN) {
        value.integer = value.text.data[0] == 't';
    } else if (field->type == FIELD_TIMESTAMP) {
        value.text = times_spell(value.text, !field->is_local_time, timestamp);
    } else if (field->type == FIELD_JSON && field->nullable && text_is(value.text, "null") &&
               source->schema.kind == SCHEMA_TABLE) {
        value.text = text_of(JSON_NULL_BESIDE_SQL_NULL);
    } else if (field->type == FIELD_ARRAY && value.text.data[0] == '[' &&
               source->columns[number].type.element->base_oid == OID_TIMESTAMPTZ) {
        put_times(out, field->name, value.text);
        return;
    } else if (field->type == FIELD_BYTES) {
        put_bytea(out, field->name, value.text.data);
        return;
    }
    row_put_field(out, field->name, &value);
}

void rows_put_fields(const PGresult *result, int row, const struct source *source,
                     int number_column, struct buffer *out)
{
    for (uint16_t i = 0; i < source->output_count; i++) {
        put_field(result, row, column_of_output(i, number_column), source, source->outputs[i], out);
    }
}

void rows_put_own(const PGresult *result, int row, int first, struct buffer *out)
{
    for (int column = first; column < PQnfields(result); column++) {
        const struct carpool_text name = text_of(PQfname(result, column));
        const Oid type = PQftype(result, column);
        struct carpool_value value = {.type = type == OID_JSON ? CARPOOL_JSON : CARPOOL_TEXT,
                                      .text = text_at(result, row, column)};
        if (PQgetisnull(result, row, column)) {
            value.type = CARPOOL_NULL;
        } else if (type == OID_INT8) {
            value = (struct carpool_value){CARPOOL_INTEGER,
                                           .integer = rows_integer(result, row, column)};
        } else if (type == OID_BOOL) {
            value = (struct carpool_value){CARPOOL_BOOLEAN, .integer = value.text.data[0] == 't'};
        } else if (type == OID_BYTEA) {
            put_bytea(out, name, value.text.data);
            continue;
        }
        row_put_field(out, name, &value);
    }
    memory_require(!out->failed);
}
