#include "server/core/batch/partitioning.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <xxhash.h>

#include "server/base/memory.h"

enum {
    MOST_NAMED_DELAYS = 10000,
    LONGEST_NAME_BYTES = 1024,
};

/* The first byte of an id, so that a value can never be taken for a hashed partition. */
enum id_form {
    ID_VALUES,
    ID_HASHED,
};

struct named_delay {
    UT_hash_handle hh;
    int64_t delay_us;
    char id[];
};

static void begin_id(struct partitioning *partitioning, enum id_form form)
{
    buffer_clear(&partitioning->id);
    wire_put_byte(&partitioning->id, form);
}

static void add_to_id(struct partitioning *partitioning, const struct cell *cell)
{
    if (cell == NULL || cell->form == CELL_NULL) {
        wire_put_byte(&partitioning->id, CELL_NULL);
    } else if (cell->form == CELL_INTEGER) {
        wire_put_byte(&partitioning->id, CELL_INTEGER);
        buffer_append(&partitioning->id, &cell->integer, sizeof cell->integer);
    } else {
        wire_put_byte(&partitioning->id, CELL_BYTES);
        wire_put_text(&partitioning->id, cell_text(cell));
    }
    memory_require(!partitioning->id.failed);
}

static struct named_delay *find_named(const struct partitioning *partitioning,
                                      struct carpool_text id)
{
    assert(id.data != NULL);
    struct named_delay *named = NULL;
    HASH_FIND(hh, partitioning->named_delays, id.data, id.size, named);
    return named;
}

struct carpool_text partitioning_id(struct partitioning *partitioning, const struct item *item)
{
    const struct pipeline_settings *settings = partitioning->settings;
    if (settings->partition_by.count == 0) {
        return text_of("");
    }
    begin_id(partitioning, ID_VALUES);
    for (size_t i = 0; i < settings->partition_by.count; i++) {
        add_to_id(partitioning, item_cell(item, partitioning->fields[i]));
    }
    const struct carpool_text values = buffer_text(&partitioning->id);
    if (settings->partitions > 0 && find_named(partitioning, values) == NULL) {
        const uint32_t number = XXH3_64bits(values.data, values.size) % settings->partitions;
        begin_id(partitioning, ID_HASHED);
        buffer_append(&partitioning->id, &number, sizeof number);
    }
    return buffer_text(&partitioning->id);
}

int64_t partitioning_delay_us(const struct partitioning *partitioning, struct carpool_text id)
{
    const struct named_delay *named = find_named(partitioning, id);
    return named != NULL ? named->delay_us : partitioning->default_delay_us;
}

/* A name is the fields' values joined by "/". The last value may hold slashes of its own. */
static bool parse_name(struct partitioning *partitioning, const struct schema *schema,
                       struct carpool_text name, struct checker *checker)
{
    const size_t count = partitioning->settings->partition_by.count;
    const struct carpool_text subject = text_of("partition");
    if (count == 0) {
        return checker_refuse(checker, subject, "", "needs a pipeline with `partition_by`");
    }
    if (name.size > LONGEST_NAME_BYTES) {
        return checker_refuse(checker, subject, "", "is longer than %d bytes", LONGEST_NAME_BYTES);
    }
    begin_id(partitioning, ID_VALUES);
    for (size_t i = 0; i < count; i++) {
        struct carpool_value value = {.type = CARPOOL_TEXT, .text = name};
        if (i + 1 < count) {
            const char *slash = memchr(name.data, '/', name.size);
            if (slash == NULL) {
                return checker_refuse(checker, subject, "", "must be %zu values joined by /",
                                      count);
            }
            value.text.size = (size_t)(slash - name.data);
            name = (struct carpool_text){slash + 1, name.size - value.text.size - 1};
        }
        struct cell cell = {0};
        if (!convert_value(checker, &schema->fields[partitioning->fields[i]], &value, &cell)) {
            return false;
        }
        add_to_id(partitioning, &cell);
    }
    return true;
}

static void remove_named(struct partitioning *partitioning, struct named_delay *named)
{
    HASH_DEL(partitioning->named_delays, named);
    free(named);
}

bool partitioning_set_delay(struct partitioning *partitioning, const struct schema *schema,
                            struct carpool_text name, int64_t delay_us, struct checker *checker)
{
    if (!parse_name(partitioning, schema, name, checker)) {
        return false;
    }
    const struct carpool_text id = buffer_text(&partitioning->id);
    struct named_delay *named = find_named(partitioning, id);
    if (named != NULL) {
        remove_named(partitioning, named);
    }
    if (delay_us < 0) {
        return true;
    }
    if (HASH_COUNT(partitioning->named_delays) >= MOST_NAMED_DELAYS) {
        checker_refuse(checker, text_of(""), "", "at most %d partitions can have their own delay",
                       MOST_NAMED_DELAYS);
        checker->problem.status = CARPOOL_TOO_LARGE;
        return false;
    }
    named = memory_new(1, sizeof *named + id.size);
    named->delay_us = delay_us;
    memcpy(named->id, id.data, id.size);
    HASH_ADD_KEYPTR(hh, partitioning->named_delays, named->id, id.size, named);
    return true;
}

static char *set_configured_delays(struct partitioning *partitioning, const struct schema *schema)
{
    const struct pipeline_settings *settings = partitioning->settings;
    struct arena arena = {0};
    struct checker checker = {.arena = &arena};
    char *error = NULL;
    for (size_t i = 0; i < settings->partition_delay_count && error == NULL; i++) {
        const struct partition_delay *delay = &settings->partition_delays[i];
        if (!partitioning_set_delay(partitioning, schema, text_of(delay->partition),
                                    delay->delay_us, &checker)) {
            error = memory_printf("partition_delays names `%s`, but %.*s", delay->partition,
                                  TEXT_ARGS(checker.problem.message));
        }
    }
    arena_free(&arena);
    return error;
}

char *partitioning_init(struct partitioning *partitioning, const struct pipeline_settings *settings,
                        const struct schema *schema)
{
    *partitioning = (struct partitioning){
        .settings = settings,
        .fields = memory_new(settings->partition_by.count, sizeof(uint16_t)),
        .default_delay_us = settings->max_delay_us,
    };
    for (size_t i = 0; i < settings->partition_by.count; i++) {
        const char *name = settings->partition_by.names[i];
        partitioning->fields[i] = schema_find(schema, text_of(name), 0);
        if (partitioning->fields[i] >= schema->key_count) {
            return memory_printf("partition_by names `%s`, which is not a key field; "
                                 "use only fields of the key",
                                 name);
        }
    }
    return set_configured_delays(partitioning, schema);
}

void partitioning_follow(struct partitioning *partitioning, const struct schema *schema)
{
    const struct names *names = &partitioning->settings->partition_by;
    for (size_t i = 0; i < names->count; i++) {
        const uint16_t field = schema_find(schema, text_of(names->names[i]), 0);
        partitioning->fields[i] = field < schema->key_count ? field : 0;
    }
}

void partitioning_free(struct partitioning *partitioning)
{
    struct named_delay *named = partitioning->named_delays;
    HASH_CLEAR(hh, partitioning->named_delays);
    while (named != NULL) {
        struct named_delay *next = named->hh.next;
        free(named);
        named = next;
    }
    buffer_free(&partitioning->id);
    free(partitioning->fields);
}

bool partitioning_uses(const struct partitioning *partitioning, uint16_t field)
{
    for (size_t i = 0; i < partitioning->settings->partition_by.count; i++) {
        if (partitioning->fields[i] == field) {
            return true;
        }
    }
    return false;
}
