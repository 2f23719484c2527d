#include "server/config/keys.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/buffer.h"
#include "proto/text.h"
#include "server/config/pipelines.h"
#include "server/config/words.h"

struct key {
    const char *name;
    enum section sections;
    value_reader *read;
    size_t offset; /* of its place in the section's struct */
    int64_t min;
    int64_t max;
};

static char *read_listen(const struct value *value)
{
    return keys_read(value, SECTION_LISTEN);
}

#define TOP(member) .offset = offsetof(struct config, member)
#define LISTEN(member) .offset = offsetof(struct listen_config, member)
#define PIPELINE(member) .offset = offsetof(struct pipeline_config, member)
#define FIELD(member) .offset = offsetof(struct field_config, member)
#define WHOLE .offset = 0

static const struct key keys[] = {
    {"database", SECTION_TOP, value_read_database, TOP(database)},
    {"max_connections", SECTION_TOP, value_read_count, TOP(max_connections), 2, 1024},
    {"pooler", SECTION_TOP, value_read_boolean, TOP(pooler)},
    {"listen", SECTION_TOP, read_listen, TOP(listen)},
    {"traces", SECTION_TOP, value_read_url, TOP(traces)},
    {"pipelines", SECTION_TOP, pipelines_read, WHOLE},

    {"grpc", SECTION_LISTEN, value_read_address, LISTEN(grpc)},
    {"http", SECTION_LISTEN, value_read_address, LISTEN(http)},
    {"shm", SECTION_LISTEN, value_read_socket, LISTEN(shm)},
    {"shm_mode", SECTION_LISTEN, value_read_mode, LISTEN(shm_mode)},

    {"table", SECTION_TABLE, value_read_setting, PIPELINE(table)},
    {"query", SECTION_QUERY, value_read_setting, PIPELINE(query)},
    {"command", SECTION_COMMAND, value_read_setting, PIPELINE(command)},
    {"key", SECTION_PIPELINE, value_read_names, PIPELINE(key)},
    {"version", SECTION_TABLE, value_read_setting, PIPELINE(version)},
    {"touch", SECTION_TABLE, value_read_setting, PIPELINE(touch)},
    {"created", SECTION_TABLE, value_read_setting, PIPELINE(created)},
    {"fields", SECTION_TABLE, pipeline_read_fields, WHOLE},
    {"returns", SECTION_TABLE, value_read_names, PIPELINE(returns)},
    {"read_only", SECTION_TABLE, value_read_boolean, PIPELINE(read_only)},
    {"params", SECTION_QUERY | SECTION_COMMAND, pipeline_read_params, WHOLE},
    {"many", SECTION_QUERY | SECTION_COMMAND, value_read_boolean, PIPELINE(many)},
    {"deduplicate", SECTION_PIPELINE, value_read_boolean, PIPELINE(settings.deduplicate)},

    {"batch_size", SECTION_PIPELINE, value_read_count, PIPELINE(settings.batch_size), 1,
     CARPOOL_MAX_ITEMS},
    {"max_concurrency", SECTION_PIPELINE, value_read_count, PIPELINE(settings.max_concurrency), 1,
     1024},
    {"capacity", SECTION_PIPELINE, value_read_count, PIPELINE(settings.capacity), 1, 100000000},
    {"when_full", SECTION_PIPELINE, value_read_when_full, PIPELINE(settings.when_full)},
    {"timeout", SECTION_PIPELINE, value_read_duration, PIPELINE(settings.timeout_us), 1000,
     MAX_DURATION_US},
    {"partition_by", SECTION_PIPELINE, value_read_names, PIPELINE(settings.partition_by)},
    {"partitions", SECTION_PIPELINE, value_read_count, PIPELINE(settings.partitions), 1, 1000000},
    {"max_delay", SECTION_TABLE | SECTION_COMMAND, value_read_duration,
     PIPELINE(settings.max_delay_us), 0, MAX_DURATION_US},
    {"partition_delays", SECTION_TABLE | SECTION_COMMAND, pipeline_read_delays, WHOLE},

    {"column", SECTION_FIELD, value_read_text, FIELD(column)},
    {"min", SECTION_FIELD, value_read_decimal, FIELD(min)},
    {"max", SECTION_FIELD, value_read_decimal, FIELD(max)},
};

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(keys[i].name, name) == 0) {
            return &keys[i];
        }
    }
    return NULL;
}

static const char *where_it_belongs(const struct key *key)
{
    switch ((int)key->sections) {
    case SECTION_TOP:
        return "at the top level, with no indentation";
    case SECTION_LISTEN:
        return "under `listen`";
    case SECTION_FIELD:
        return "in one of a pipeline's `fields`";
    case SECTION_TABLE:
        return "in a pipeline that has a `table`";
    case SECTION_QUERY | SECTION_COMMAND:
        return "in a pipeline that has a `query` or a `command`";
    case SECTION_TABLE | SECTION_COMMAND:
        return "in a pipeline that writes: one with a `table` or a `command`";
    default:
        return "in a pipeline, under `pipelines` and its name";
    }
}

/* The section's key that `name` may be a slip for, or NULL. */
static const struct key *nearest_key(const char *name, enum section section)
{
    const struct key *nearest = NULL;
    size_t least = strlen(name) > 4 ? 3 : 2;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const size_t distance = word_distance(name, keys[i].name);
        if ((keys[i].sections & section) != 0 && distance < least) {
            nearest = &keys[i];
            least = distance;
        }
    }
    return nearest;
}

static char *unknown_key(const struct config *config, const struct node *node, enum section section)
{
    const char *shown = word_shown(node->name);
    const struct key *nearest = nearest_key(node->name, section);
    if (nearest != NULL) {
        return config_message(config, node->line, "unknown key `%s`; did you mean `%s`?", shown,
                              nearest->name);
    }
    struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if ((keys[i].sections & section) != 0) {
            buffer_printf(&known, "%s%s", known.size > 0 ? ", " : "", keys[i].name);
        }
    }
    char *mistake = config_message(config, node->line, "unknown key `%s`; the keys here are %s",
                                   shown, buffer_string(&known));
    buffer_free(&known);
    return mistake;
}

static char *read_key(struct config *config, const struct key *key, const struct node *node,
                      void *section_struct)
{
    return key->read(&(struct value){
        .config = config,
        .node = node,
        .place = (char *)section_struct + key->offset,
        .min = key->min,
        .max = key->max,
    });
}

static char *read_entry(const struct value *map, const struct node *node, enum section section)
{
    const struct key *key = find_key(node->name);
    if (key == NULL) {
        return unknown_key(map->config, node, section);
    }
    if ((key->sections & section) == 0) {
        return config_message(map->config, node->line, "`%s` belongs %s", key->name,
                              where_it_belongs(key));
    }
    return read_key(map->config, key, node, map->place);
}

char *keys_read(const struct value *map, enum section section)
{
    if (map->node->kind != NODE_MAP && map->node->kind != NODE_EMPTY) {
        return value_must_be(map, "a map of `key: value` pairs, with a space after each colon");
    }
    char *mistake = NULL;
    for (size_t i = 0; i < map->node->child_count && mistake == NULL; i++) {
        mistake = read_entry(map, &map->node->children[i], section);
    }
    return mistake;
}

char *keys_read_one(struct config *config, const char *name, const struct node *node)
{
    const struct key *key = find_key(name);
    assert(key != NULL && (key->sections & (SECTION_TOP | SECTION_LISTEN)) != 0);
    return read_key(config, key, node,
                    key->sections == SECTION_TOP ? (void *)config : &config->listen);
}
