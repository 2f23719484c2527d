#include "server/backend/pg/sql.h"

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

/* unnest in a select list streams its rows; in FROM it would store them first. */
void sql_put_batch(struct buffer *sql, const struct source *source, struct shape shape)
{
    buffer_append_string(sql, "(SELECT unnest($1::int8[]) AS n");
    for (uint16_t i = 0; i < shape.count; i++) {
        const uint16_t field = shape_field(shape, i);
        buffer_append_string(sql, ", unnest(");
        sql_put_array(sql, &source->columns[field], i + 2);
        buffer_printf(sql, ") AS c%u", field);
    }
    if (shape.has_expected) {
        buffer_append_string(sql, ", unnest(");
        sql_put_array(sql, &source->columns[source->schema.version], shape.count + 2);
        buffer_append_string(sql, ") AS expected");
    }
    buffer_append_string(sql, ") AS b");
}

static void put_cell(struct buffer *sql, uint16_t field)
{
    if (field == NO_FIELD) {
        buffer_append_string(sql, "b.expected");
    } else {
        buffer_printf(sql, "b.c%u", field);
    }
}

/* json_to_record reads nested JSON arrays, and refuses a value that a cast would cut. */
static void put_from_json(struct buffer *sql, const char *type, const char *json)
{
    buffer_printf(sql, "(SELECT v FROM json_to_record(json_build_object('v', %s)) AS r(v %s))",
                  json, type);
}

void sql_put_value(struct buffer *sql, const struct source *source, uint16_t field)
{
    const struct sql_type *type =
        &source->columns[field == NO_FIELD ? source->schema.version : field].type;
    if (type->field_type != FIELD_ARRAY) {
        put_cell(sql, field);
        return;
    }
    struct buffer cell = {0};
    put_cell(&cell, field);
    put_from_json(sql, type->is_zoneless ? "timestamptz[]" : type->base, buffer_string(&cell));
    buffer_printf(sql, "::%s", type->base);
    buffer_free(&cell);
}

void sql_put_outputs(struct buffer *sql, const struct source *source)
{
    for (uint16_t i = 0; i < source->output_count; i++) {
        const struct column *column = &source->columns[source->outputs[i]];
        if (column->type.field_type == FIELD_ARRAY) {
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
        buffer_append_string(sql, ", ");
        sql_put_value(sql, source, count);
        buffer_printf(sql, "::%s AS %s",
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
        buffer_append_string(sql, i > 0 ? ", " : "");
        sql_put_value(sql, source, i);
        buffer_printf(sql, "::%s%s%s", column->type.rounded, column->is_hashable ? "" : "::text",
                      column->collate);
    }
    buffer_append_string(sql, "), 0) FROM ");
    sql_put_batch(sql, source, shape_of_key(source));
}

void sql_put_trial(struct buffer *sql, const struct source *source, struct shape shape)
{
    const uint16_t field = shape_field(shape, 0);
    const struct sql_type *type = &source->columns[field].type;
    struct buffer value = {0};
    sql_put_value(&value, source, field);
    buffer_append_string(sql, "SELECT ");
    if (type->is_string || type->field_type == FIELD_ARRAY) {
        put_from_json(sql, type->declared, buffer_string(&value));
    } else {
        buffer_printf(sql, "%s::%s", buffer_string(&value), type->declared);
    }
    buffer_append_string(sql, " IS NULL FROM ");
    sql_put_batch(sql, source, shape);
    buffer_free(&value);
}
