#include "server/core/schema/schema.h"

#include "proto/base/text.h"

#define FIELD_TYPE_ROW(name, spelling, in_answers) {spelling, in_answers},
static const struct {
    const char *name;
    enum carpool_type in_answers;
} field_types[] = {FIELD_TYPES(FIELD_TYPE_ROW)};

const char *field_type_name(enum field_type type)
{
    return field_types[type].name;
}

enum carpool_type field_type_in_answers(enum field_type type)
{
    return field_types[type].in_answers;
}

uint16_t schema_find(const struct schema *schema, struct carpool_text name, uint16_t hint)
{
    uint16_t number = hint;
    for (uint16_t tried = 0; tried < schema->field_count; tried++, number++) {
        if (number >= schema->field_count) {
            number = 0;
        }
        if (text_equal(schema->fields[number].name, name)) {
            return number;
        }
    }
    return NO_FIELD;
}

bool schema_keys_match(const struct schema *a, const struct schema *b)
{
    if (a->key_count != b->key_count || a->exact_key != b->exact_key) {
        return false;
    }
    for (uint16_t i = 0; i < a->key_count; i++) {
        if (a->fields[i].type != b->fields[i].type ||
            !text_equal(a->fields[i].name, b->fields[i].name)) {
            return false;
        }
    }
    return true;
}
