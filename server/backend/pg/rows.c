#include "server/backend/pg/rows.h"

#include "server/backend/pg/oids.h"
#include "server/core/memory.h"

enum {
    DATE_SIZE = sizeof "2000-01-01" - 1,
    LONGEST_TIMESTAMP = sizeof "2000-01-01 00:00:00.000000+00" - 1,
};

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

/* From ISO style in UTC. What RFC 3339 cannot say (infinity, BC, year 10000) stays as it is. */
static struct carpool_text to_rfc_3339(struct carpool_text iso,
                                       char spelled[static LONGEST_TIMESTAMP + 1])
{
    if (iso.size <= DATE_SIZE || iso.size > LONGEST_TIMESTAMP || iso.data[DATE_SIZE] != ' ' ||
        iso.data[iso.size - 1] == 'C') {
        return iso;
    }
    if (strcmp(iso.data + iso.size - strlen("+00"), "+00") == 0) {
        iso.size -= strlen("+00");
    }
    memcpy(spelled, iso.data, iso.size);
    spelled[DATE_SIZE] = 'T';
    spelled[iso.size] = 'Z';
    return (struct carpool_text){spelled, iso.size + 1};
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

static void put_field(const PGresult *result, int row, int column, const struct field *field,
                      struct buffer *out)
{
    char timestamp[LONGEST_TIMESTAMP + 1];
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
        value.text = to_rfc_3339(value.text, timestamp);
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
        put_field(result, row, column_of_output(i, number_column),
                  &source->fields[source->outputs[i]], out);
    }
}
