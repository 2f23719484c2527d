#include "server/backend/pg/sql/params.h"

#include <endian.h>
#include <stdlib.h>

#include "server/backend/pg/sql/oids.h"
#include "server/base/memory.h"

enum {
    FORMAT_TEXT = 0,
    FORMAT_BINARY = 1,
    NULL_SIZE = -1,
    EXPECTED_CELL = -1, /* as a position */
};

void params_clear(struct params *params)
{
    params->count = 0;
    buffer_clear(&params->bytes);
}

void params_free(struct params *params)
{
    free(params->values);
    free(params->sizes);
    free(params->formats);
    buffer_free(&params->bytes);
}

static void end_param(struct params *params, size_t start)
{
    if (params->count == params->capacity) {
        params->capacity = params->capacity * 2 + 8;
        const size_t capacity = (size_t)params->capacity;
        params->values = memory_resize(params->values, capacity * sizeof *params->values);
        params->sizes = memory_resize(params->sizes, capacity * sizeof *params->sizes);
        params->formats = memory_resize(params->formats, capacity * sizeof *params->formats);
    }
    params->formats[params->count] = FORMAT_BINARY;
    params->sizes[params->count++] = (int)(params->bytes.size - start);
}

void params_add_bytes(struct params *params, struct carpool_text text)
{
    const size_t start = params->bytes.size;
    buffer_append(&params->bytes, text.data, text.size);
    end_param(params, start);
}

void params_add_text(struct params *params, const char *text)
{
    params_add_bytes(params, text_of(text));
}

static void put_int32(struct buffer *out, int32_t number)
{
    const uint32_t big_endian = htobe32((uint32_t)number);
    buffer_append(out, &big_endian, sizeof big_endian);
}

static void put_integer_element(struct buffer *out, int64_t integer)
{
    const uint64_t big_endian = htobe64((uint64_t)integer);
    put_int32(out, sizeof big_endian);
    buffer_append(out, &big_endian, sizeof big_endian);
}

static void put_text_element(struct buffer *out, struct carpool_text text)
{
    put_int32(out, (int32_t)text.size);
    buffer_append(out, text.data, text.size);
}

/* Returns where the array starts. PostgreSQL finds the nulls itself, whatever the flag says. */
static size_t begin_array(struct buffer *out, Oid element, uint32_t count)
{
    const size_t start = out->size;
    const int32_t dimensions = 1;
    const int32_t has_nulls = 0;
    const int32_t lower_bound = 1;
    put_int32(out, dimensions);
    put_int32(out, has_nulls);
    put_int32(out, (int32_t)element);
    put_int32(out, (int32_t)count);
    put_int32(out, lower_bound);
    return start;
}

/* As sql_value_put_cells declares it. */
static Oid element_type(enum field_type type)
{
    switch (type) {
    case FIELD_INTEGER:
        return OID_INT8;
    case FIELD_BOOLEAN:
        return OID_BOOL;
    case FIELD_BYTES:
        return OID_BYTEA;
    default:
        return OID_TEXT;
    }
}

static void put_element(struct buffer *out, Oid element, const struct cell *cell)
{
    if (cell->form == CELL_NULL) {
        put_int32(out, NULL_SIZE);
    } else if (element == OID_INT8) {
        put_integer_element(out, cell->integer);
    } else if (element == OID_BOOL) {
        put_int32(out, 1);
        wire_put_byte(out, (uint8_t)cell->integer);
    } else {
        put_text_element(out, cell_text(cell));
    }
}

static void add_column(struct params *params, const struct field *field, struct entry_group group,
                       ptrdiff_t position)
{
    const Oid element = element_type(field->type);
    const size_t start = begin_array(&params->bytes, element, group.count);
    for (uint32_t i = 0; i < group.count; i++) {
        const struct item *item = group.entries[i]->item;
        put_element(&params->bytes, element,
                    position == EXPECTED_CELL ? item->expected : &item->cells[position]);
    }
    end_param(params, start);
}

void params_add_integer(struct params *params, int64_t integer)
{
    const uint64_t big_endian = htobe64((uint64_t)integer);
    params_add_bytes(params, (struct carpool_text){(const char *)&big_endian, sizeof big_endian});
}

void params_add_cell(struct params *params, const struct field *field, const struct cell *cell)
{
    const Oid type = element_type(field->type);
    const size_t start = params->bytes.size;
    if (cell->form == CELL_NULL) {
        end_param(params, start);
        params->sizes[params->count - 1] = NULL_SIZE;
        params->formats[params->count - 1] = FORMAT_TEXT; /* a type need not have a binary form */
    } else if (type == OID_INT8) {
        params_add_integer(params, cell->integer);
    } else if (type == OID_BOOL) {
        wire_put_byte(&params->bytes, (uint8_t)cell->integer);
        end_param(params, start);
    } else if (type == OID_BYTEA) {
        params_add_bytes(params, cell_text(cell));
    } else {
        buffer_append(&params->bytes, cell->bytes, cell->size);
        wire_put_byte(&params->bytes, '\0');
        end_param(params, start);
        params->formats[params->count - 1] = FORMAT_TEXT;
    }
}

static void add_single(struct params *params, const struct source *source, struct shape shape,
                       struct entry_group group)
{
    const struct item *item = group.entries[0]->item;
    params_add_integer(params, group.entries[0] - group.batch->entries + 1);
    for (uint16_t i = 0; i < shape.count; i++) {
        params_add_cell(params, &source->fields[shape_field(shape, i)],
                        &item->cells[shape.first + i]);
    }
    if (shape.has_expected) {
        params_add_cell(params, &source->fields[source->schema.version], item->expected);
    }
}

void params_add_numbers(struct params *params, struct entry_group group)
{
    const size_t start = begin_array(&params->bytes, OID_INT8, group.count);
    for (uint32_t i = 0; i < group.count; i++) {
        put_integer_element(&params->bytes, group.entries[i] - group.batch->entries + 1);
    }
    end_param(params, start);
}

void params_add_producers(struct params *params, struct entry_group group)
{
    size_t start = begin_array(&params->bytes, OID_TEXT, group.count);
    for (uint32_t i = 0; i < group.count; i++) {
        put_text_element(&params->bytes, text_of(group.entries[i]->item->call->identity->name));
    }
    end_param(params, start);
    start = begin_array(&params->bytes, OID_TEXT, group.count);
    for (uint32_t i = 0; i < group.count; i++) {
        put_text_element(&params->bytes, group.entries[i]->item->call->request.producer);
    }
    end_param(params, start);
}

void params_add_sequences(struct params *params, struct entry_group group)
{
    const size_t start = begin_array(&params->bytes, OID_INT8, group.count);
    for (uint32_t i = 0; i < group.count; i++) {
        put_integer_element(&params->bytes, group.entries[i]->item->sequence);
    }
    end_param(params, start);
}

void params_add_texts(struct params *params, struct carpool_text texts, uint32_t count)
{
    const size_t start = begin_array(&params->bytes, OID_TEXT, count);
    struct carpool_text text;
    while (wire_take_text(&texts, &text)) {
        put_text_element(&params->bytes, text);
    }
    end_param(params, start);
}

void params_add_batch(struct params *params, const struct source *source, struct shape shape,
                      struct entry_group group)
{
    if (shape.is_single) {
        add_single(params, source, shape, group);
        return;
    }
    params_add_numbers(params, group);
    for (uint16_t i = 0; i < shape.count; i++) {
        add_column(params, &source->fields[shape_field(shape, i)], group, shape.first + i);
    }
    if (shape.has_expected) {
        add_column(params, &source->fields[source->schema.version], group, EXPECTED_CELL);
    }
}

void params_add_keys(struct params *params, const struct source *source, struct entry_group group)
{
    add_column(params, &source->fields[0], group, 0);
}

void params_seal(struct params *params)
{
    memory_require(!params->bytes.failed);
    const char *value = params->bytes.data;
    for (int i = 0; i < params->count; i++) {
        const bool is_null = params->sizes[i] == NULL_SIZE;
        params->values[i] = is_null ? NULL : value;
        value += is_null ? 0 : params->sizes[i];
    }
}
