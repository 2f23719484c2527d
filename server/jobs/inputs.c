/* A job's input: its fields, how the database checks them, and the JSON that it is stored as. */
#include <stdlib.h>

#include "proto/json/write.h"
#include "server/base/memory.h"
#include "server/jobs/queue.h"

/* What a plug-in's field is to the database. */
static struct column plain_column(enum field_type type)
{
    static const char *const names[] = {
        [CARPOOL_INTEGER] = "bigint", [CARPOOL_BOOLEAN] = "boolean", [CARPOOL_DECIMAL] = "numeric",
        [CARPOOL_TEXT] = "text",      [CARPOOL_BYTES] = "bytea",     [CARPOOL_JSON] = "json",
    };
    const char *name = names[field_type_in_answers(type)];
    return (struct column){.type = {.field_type = type, .declared = name, .base = name}};
}

struct source *inputs_new(const struct schema *schema, const struct column *columns)
{
    struct source *inputs = source_new();
    inputs->schema.kind = SCHEMA_COMMAND;
    source_reserve(inputs, schema->field_count);
    for (uint16_t i = 0; i < schema->field_count && schema->fields[i].input; i++) {
        inputs->fields[i] = schema->fields[i];
        inputs->columns[i] = columns != NULL ? columns[i] : plain_column(schema->fields[i].type);
        inputs->schema.field_count++;
    }
    return inputs;
}

/* A JSON field goes in as a string, which keeps every byte of it. */
static struct carpool_value value_of_cell(const struct cell *cell, enum field_type type)
{
    const enum carpool_type spelled = field_type_in_answers(type);
    if (cell->form == CELL_NULL) {
        return (struct carpool_value){.type = CARPOOL_NULL};
    }
    if (cell->form == CELL_INTEGER) {
        return (struct carpool_value){.type = spelled, .integer = cell->integer};
    }
    return (struct carpool_value){.type = spelled == CARPOOL_BYTES ? spelled : CARPOOL_TEXT,
                                  .text = cell_text(cell)};
}

bool inputs_put_as_json(struct buffer *out, const struct ticket_batcher *batcher)
{
    const struct field *fields = batcher->queue->inputs->fields;
    bool fits = true;
    for (uint32_t i = 0; i < batcher->count && fits; i++) {
        const struct item *item = batcher->calls[i]->call->items;
        const size_t start = wire_begin_text(out);
        buffer_append_string(out, "{");
        for (uint16_t field = 0; field < item->cell_count; field++) {
            const struct carpool_value value =
                value_of_cell(&item->cells[field], fields[field].type);
            json_put_name(out, fields[field].name);
            json_put_value(out, &value);
        }
        buffer_append_string(out, "}");
        wire_end_text(out, start);
        fits = out->size - start <= JOB_MOST_JSON_BYTES;
    }
    return fits;
}

static bool is_json(const struct field *field)
{
    return field_type_in_answers(field->type) == CARPOOL_JSON;
}

uint32_t inputs_put_json_names(struct buffer *out, const struct source *inputs)
{
    uint32_t count = 0;
    for (uint16_t i = 0; i < inputs->schema.field_count; i++) {
        if (is_json(&inputs->fields[i])) {
            wire_put_text(out, inputs->fields[i].name);
            count++;
        }
    }
    return count;
}

/* Text converts to a field of any type, but to a JSON field as a string. */
void inputs_put_stored(struct buffer *row, const struct source *inputs, struct carpool_text name,
                       struct carpool_value value)
{
    const uint16_t number = schema_find(&inputs->schema, name, 0);
    if (value.type == CARPOOL_TEXT && number != NO_FIELD && is_json(&inputs->fields[number])) {
        value.type = CARPOOL_JSON;
    }
    row_put_field(row, name, &value);
}

/* An error about a value does not say which field's it was, so each field has a statement. */
void inputs_send_checks(struct ticket_batcher *batcher)
{
    const struct source *inputs = batcher->queue->inputs;
    struct batch batch = {.entries = memory_new(batcher->count, sizeof *batch.entries)};
    struct entry *entries[MOST_BATCH_CALLS];
    for (uint32_t i = 0; i < batcher->count; i++) {
        entries[i] = &batch.entries[i];
        entries[i]->item = batcher->calls[i]->call->items;
    }
    for (uint16_t i = 0; i < inputs->schema.field_count; i++) {
        const struct shape shape = {.cells = batch.entries->item->cells, .first = i, .count = 1};
        struct buffer sql = {0};
        buffer_printf(&sql, "SELECT count(b.c%u::%s) FROM ", i,
                      sql_param_type(&inputs->columns[i]));
        sql_put_batch(&sql, inputs, shape);
        params_add_batch(&batcher->script.params, inputs, shape,
                         (struct entry_group){&batch, entries, batcher->count});
        script_send(&batcher->script,
                    (struct statement){.sql = buffer_string(&sql), .subject = i + 1U});
        buffer_free(&sql);
    }
    free(batch.entries);
}
