#include "server/backend/pg/sql/source.h"

#include <stdlib.h>

#include "proto/base/text.h"
#include "server/base/memory.h"

struct source *source_new(void)
{
    struct source *source = memory_new(1, sizeof *source);
    source->references = 1;
    source->outputs_bounded = true;
    source->schema = (struct schema){.source = "", .version = NO_FIELD, .exact_key = true};
    return source;
}

struct source *source_retain(struct source *source)
{
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (source != NULL && --source->references == 0) {
        arena_free(&source->arena);
        free(source);
    }
}

const char *source_keep(struct source *source, const char *text)
{
    return arena_copy(&source->arena, (struct carpool_text){text, strlen(text) + 1}).data;
}

void source_reserve(struct source *source, size_t field_count)
{
    source->fields = arena_take(&source->arena, field_count * sizeof *source->fields);
    source->columns = arena_take(&source->arena, field_count * sizeof *source->columns);
    source->outputs = arena_take(&source->arena, field_count * sizeof *source->outputs);
    source->schema.fields = source->fields;
}

uint16_t source_add_field(struct source *source, const char *name, const struct column *column)
{
    const uint16_t number = source->schema.field_count++;
    source->columns[number] = *column;
    source->fields[number] = (struct field){
        .name = text_of(source_keep(source, name)),
        .type = column->type.field_type,
        .column = column->name,
        .sql_type = column->type.declared,
        .example = column->type.first_label,
        .lowest = column->type.lowest,
        .highest = column->type.highest,
        .size = column->type.size,
        .is_domain = column->type.is_domain,
        .has_integer_elements =
            column->type.element != NULL && column->type.element->field_type == FIELD_INTEGER,
        .is_local_time = column->type.is_local_time,
        .needs_iso_dates = column->type.needs_iso_dates,
        .nullable = true,
    };
    return number;
}

void source_add_output(struct source *source, uint16_t field)
{
    source->fields[field].output = true;
    source->outputs[source->output_count++] = field;
    source->outputs_bounded &= source->columns[field].type.is_bounded;
}
