#include "server/backend/pg/sql/sql.h"

#include "server/backend/pg/sql/sql_value.h"

void sql_put_array(struct buffer *sql, const struct column *column, int parameter)
{
    sql_value_put_cells(sql, &column->type, parameter);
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
            sql_value_put_cell(sql, &column->type, i + 2);
        } else {
            buffer_append_string(sql, ", unnest(");
            sql_put_array(sql, column, i + 2);
        }
        buffer_append_string(sql, ") AS ");
        put_name_at(sql, shape, i);
    }
    buffer_append_string(sql, ") AS b");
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
        if (type->field_type == FIELD_ARRAY) {
            buffer_printf(sql, ", r%u.v::%s AS c%u", field, type->base, field);
            buffer_append_string(&readers, ", ");
            sql_value_put_array_reader(&readers, type, field);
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
        if (column->type.field_type == FIELD_ARRAY) {
            buffer_append_string(sql, ", ");
            sql_value_put_array_as_json(sql, &column->type, column->quoted);
        } else {
            buffer_printf(sql, ", t.%s", column->quoted);
        }
    }
}

const char *sql_param_type(const struct column *column)
{
    return column->type.is_string ? column->type.base : column->type.declared;
}

void sql_put_params_as_table(struct buffer *sql, const struct source *source)
{
    uint16_t count = 0;
    buffer_append_string(sql, "SELECT b.n");
    for (; count < source->schema.field_count && source->fields[count].input; count++) {
        const struct column *column = &source->columns[count];
        buffer_printf(sql, ", b.c%u::%s AS %s", count, sql_param_type(column), column->quoted);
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
        /* It refuses a value that a cast would cut. */
        buffer_printf(sql, ", json_to_record(json_build_object('v', b.c%u%s)) AS r(v %s)", field,
                      type->field_type == FIELD_ARRAY ? "::text" : "", type->declared);
    } else {
        buffer_printf(sql, "SELECT b.c%u::%s FROM ", field, type->declared);
        sql_put_batch(sql, source, shape);
    }
}
