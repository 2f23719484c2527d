#include "proto/record/row.h"

#include "proto/base/text.h"

void row_put_field(struct buffer *out, struct carpool_text name, const struct carpool_value *value)
{
    wire_put_name(out, name);
    wire_put_byte(out, (uint8_t)value->type);
    if (value_is_integral(value->type)) {
        buffer_append(out, &value->integer, sizeof value->integer);
    } else if (value->type != CARPOOL_NULL) {
        wire_put_text(out, value->text);
    }
}

static bool take_value(struct carpool_text *rest, struct carpool_value *value)
{
    uint8_t type = 0;
    if (!wire_take(rest, &type, sizeof type) || type >= CARPOOL_TYPE_COUNT) {
        return false;
    }
    *value = (struct carpool_value){.type = type};
    if (value_is_integral(type)) {
        return wire_take(rest, &value->integer, sizeof value->integer);
    }
    return type == CARPOOL_NULL || wire_take_text(rest, &value->text);
}

bool carpool_row_next(struct carpool_row *row, struct carpool_field *field)
{
    struct carpool_text rest = {row->data, row->size};
    if (!wire_take_name(&rest, &field->name) || !take_value(&rest, &field->value)) {
        return false;
    }
    *row = (struct carpool_row){rest.data, rest.size};
    return true;
}

bool carpool_row_find(struct carpool_row row, const char *name, struct carpool_value *value)
{
    struct carpool_field field;
    while (carpool_row_next(&row, &field)) {
        if (text_is(field.name, name)) {
            *value = field.value;
            return true;
        }
    }
    return false;
}

bool carpool_rows_next(struct carpool_rows *rows, struct carpool_row *row)
{
    struct carpool_text rest = {rows->data, rows->size};
    struct carpool_text fields;
    if (!wire_take_text(&rest, &fields)) {
        return false;
    }
    *row = (struct carpool_row){fields.data, fields.size};
    *rows = (struct carpool_rows){rest.data, rest.size};
    return true;
}
