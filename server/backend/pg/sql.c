#include "server/backend/pg/sql.h"

#include "server/backend/pg/oids.h"

/* One cell, which PostgreSQL parses before the statement starts. */
static void put_value(struct buffer *sql, const struct column *column, int parameter)
{
    const struct sql_type *type = &column->type;
    if (type->field_type == FIELD_INTEGER) {
        buffer_printf(sql, "$%d::int8", parameter);
    } else if (type->field_type == FIELD_ARRAY) {
        buffer_printf(sql, "$%d::json", parameter);
    } else {
        buffer_printf(sql, "$%d%s::%s", parameter, type->is_zoneless ? "::timestamptz" : "",
                      type->base);
    }
}

void sql_put_array(struct buffer *sql, const struct column *column, int parameter)
{
    const struct sql_type *type = &column->type;
    switch (type->field_type) {
    case FIELD_INTEGER:
        buffer_printf(sql, "$%d::int8[]", parameter);
        break;
    case FIELD_BOOLEAN:
    case FIELD_BYTES:
        buffer_printf(sql, "$%d::%s[]", parameter, type->base);
        break;
    case FIELD_ARRAY:
        buffer_printf(sql, "$%d::text[]::json[]", parameter);
        break;
    default:
        /* By way of timestamptz, so that an offset is converted and not dropped. */
        buffer_printf(sql, "$%d::text[]%s::%s[]", parameter,
                      type->is_zoneless ? "::timestamptz[]" : "", type->base);
    }
}

/* The columns of `b` after `n`. The one past the shape's cells is the expected version. */
static uint16_t column_count(struct shape shape)
{
    return shape.count + (shape.has_expected ? 1 : 0);
}

static uint16_t field_at(const struct source *source, struct shape shape, uint16_t position)
{
    return position < shape.count ? shape_field(shape, position) : source->schema.version;
}

static void put_name_at(struct buffer *sql, struct shape shape, uint16_t position)
{
    if (position < shape.count) {
        buffer_printf(sql, "c%u", shape_field(shape, position));
    } else {
        buffer_append_string(sql, "expected");
    }
}

/* unnest in a select list streams its rows; in FROM it would store them first. */
static void put_parameters(struct buffer *sql, const struct source *source, struct shape shape)
{
    buffer_printf(sql, "(SELECT %s AS n", shape.is_single ? "$1::int8" : "unnest($1::int8[])");
    for (uint16_t i = 0; i < column_count(shape); i++) {
        const struct column *column = &source->columns[field_at(source, shape, i)];
        if (shape.is_single) {
            buffer_append_string(sql, ", (");
            put_value(sql, column, i + 2);
        } else {
            buffer_append_string(sql, ", unnest(");
            sql_put_array(sql, column, i + 2);
        }
        buffer_append_string(sql, ") AS ");
        put_name_at(sql, shape, i);
    }
    buffer_append_string(sql, ") AS b");
}

/* JSON from `json`, with `respelling` in place of each of its strings, which that calls `s`. */
#define EACH_STRING(json, respelling)                                                           \
    "(SELECT string_agg(COALESCE(to_json(" respelling ")::text, piece[2]), '' ORDER BY place) " \
    "FROM regexp_matches(" json "::text, $$(\"(?:[^\"\\\\]|\\\\.)*\")|([^\"]+)$$, 'g') "        \
    "WITH ORDINALITY AS pieces(piece, place), "                                                 \
    "LATERAL (SELECT piece[1]::json #>> '{}') AS strings(s))::json"

/* Bytes are base64 inside an array too, where PostgreSQL's JSON has them in hex. */
#define FROM_BASE64(json) EACH_STRING(json, "decode(s, 'base64')")
#define TO_BASE64(json) EACH_STRING(json, "replace(encode(s::bytea, 'base64'), chr(10), '')")

/* json_to_record reads nested JSON arrays, and refuses a value that a cast would cut. */
static void put_from_json(struct buffer *sql, uint16_t field, const char *type)
{
    buffer_printf(sql, ", json_to_record(json_build_object('v', b.c%u)) AS r%u(v %s)", field, field,
                  type);
}

static bool has_arrays(const struct source *source, struct shape shape)
{
    for (uint16_t i = 0; i < shape.count; i++) {
        if (source->fields[shape_field(shape, i)].type == FIELD_ARRAY) {
            return true;
        }
    }
    return false;
}

/* OFFSET 0 has every array parsed, like every other value, even if its row is not written. */
static void put_with_arrays(struct buffer *sql, const struct source *source, struct shape shape)
{
    struct buffer readers = {0};
    buffer_append_string(sql, shape.has_expected ? "(SELECT b.n, b.expected" : "(SELECT b.n");
    for (uint16_t i = 0; i < shape.count; i++) {
        const uint16_t field = shape_field(shape, i);
        const struct sql_type *type = &source->columns[field].type;
        if (type->base_oid == OID_BYTEA_ARRAY) {
            buffer_printf(sql, ", r%u.v AS c%u", field, field);
            buffer_printf(&readers,
                          ", json_to_record(json_build_object('v', " FROM_BASE64(
                              "b.c%u") ")) AS r%u(v bytea[])",
                          field, field);
        } else if (type->field_type == FIELD_ARRAY) {
            buffer_printf(sql, ", r%u.v::%s AS c%u", field, type->base, field);
            put_from_json(&readers, field, type->is_zoneless ? "timestamptz[]" : type->base);
        } else {
            buffer_printf(sql, ", b.c%u", field);
        }
    }
    buffer_append_string(sql, " FROM ");
    put_parameters(sql, source, shape);
    buffer_printf(sql, "%s OFFSET 0) AS b", buffer_string(&readers));
    buffer_free(&readers);
}

void sql_put_batch(struct buffer *sql, const struct source *source, struct shape shape)
{
    if (has_arrays(source, shape)) {
        put_with_arrays(sql, source, shape);
    } else {
        put_parameters(sql, source, shape);
    }
}

void sql_put_outputs(struct buffer *sql, const struct source *source)
{
    for (uint16_t i = 0; i < source->output_count; i++) {
        const struct column *column = &source->columns[source->outputs[i]];
        if (column->type.base_oid == OID_BYTEA_ARRAY) {
            buffer_printf(sql, ", " TO_BASE64("to_json(t.%s)"), column->quoted);
        } else if (column->type.field_type == FIELD_ARRAY) {
            buffer_printf(sql, ", to_json(t.%s%s)", column->quoted,
                          column->type.is_zoneless ? "::timestamptz[]" : "");
        } else {
            buffer_printf(sql, ", t.%s", column->quoted);
        }
    }
}

void sql_put_params_as_table(struct buffer *sql, const struct source *source)
{
    uint16_t count = 0;
    buffer_append_string(sql, "SELECT b.n");
    for (; count < source->schema.field_count && source->fields[count].input; count++) {
        const struct column *column = &source->columns[count];
        buffer_printf(sql, ", b.c%u::%s AS %s", count,
                      column->type.is_string ? column->type.base : column->type.declared,
                      column->quoted);
    }
    buffer_append_string(sql, " FROM ");
    sql_put_batch(sql, source, (struct shape){.count = count});
}

/* Keys that are stored alike hash alike too, so each is rounded as its column would round it. The
 * few types with no hash function, such as money and bit, print equal values alike. */
void sql_put_identify(struct buffer *sql, const struct source *source)
{
    buffer_append_string(sql, "SELECT b.n, hash_record_extended(ROW(");
    for (uint16_t i = 0; i < source->schema.key_count; i++) {
        const struct column *column = &source->columns[i];
        buffer_printf(sql, "%sb.c%u::%s%s%s", i > 0 ? ", " : "", i, column->type.rounded,
                      column->is_hashable ? "" : "::text", column->collate);
    }
    buffer_append_string(sql, "), 0) FROM ");
    sql_put_batch(sql, source, shape_of_key(source));
}

void sql_put_trial(struct buffer *sql, const struct source *source, struct shape shape)
{
    const uint16_t field = shape_field(shape, 0);
    const struct sql_type *type = &source->columns[field].type;
    if (type->is_string || type->field_type == FIELD_ARRAY) {
        buffer_append_string(sql, "SELECT FROM ");
        sql_put_batch(sql, source, shape);
        put_from_json(sql, field, type->declared);
    } else {
        buffer_printf(sql, "SELECT b.c%u::%s FROM ", field, type->declared);
        sql_put_batch(sql, source, shape);
    }
}
