#include "server/config/keys.h"

#include <assert.h>

#include "proto/base/buffer.h"
#include "server/config/words.h"

#define ANY_SECTION ((enum section) ~0U)

static const struct config_key *find_key(const struct value *map, const char *name,
                                         enum section section)
{
    for (const struct config_key *key = map->keys; key->name != NULL; key++) {
        if ((key->sections & section) != 0 && strcmp(key->name, name) == 0) {
            return key;
        }
    }
    return NULL;
}

static const char *where_it_belongs(const struct config_key *key)
{
    switch ((int)key->sections) {
    case SECTION_TOP:
        return "at the top level, with no indentation";
    case SECTION_LISTEN:
        return "under `listen`";
    case SECTION_FIELD:
        return "in one of a pipeline's `fields`";
    case SECTION_CACHE:
        return "under a pipeline's `cache`";
    case SECTION_JOBS:
        return "under a pipeline's `jobs`";
    case SECTION_TLS:
        return "under `tls`";
    case SECTION_IDENTITY:
        return "in an entry of `access`";
    case SECTION_TABLE | SECTION_OWN_SQL:
        return "in a pipeline that has a `table`, a `query` or a `command`";
    case SECTION_TABLE | SECTION_QUERY | SECTION_PLUGIN:
        return "in a pipeline that reads: one with a `table`, a `query` or a `plugin`";
    case SECTION_OWN_SQL | SECTION_PLUGIN:
        return "in a pipeline that has a `query`, a `command` or a `plugin`";
    case SECTION_TABLE:
        return "in a pipeline that has a `table`";
    case SECTION_OWN_SQL:
        return "in a pipeline that has a `query` or a `command`";
    case SECTION_TABLE | SECTION_COMMAND:
        return "in a pipeline that writes: one with a `table` or a `command`";
    default:
        return "in a pipeline, under `pipelines` and its name";
    }
}

/* The section's key that `name` may be a slip for, or NULL. */
static const struct config_key *nearest_key(const struct value *map, const char *name,
                                            enum section section)
{
    const struct config_key *nearest = NULL;
    size_t least = strlen(name) > 4 ? 3 : 2;
    for (const struct config_key *key = map->keys; key->name != NULL; key++) {
        const size_t distance = word_distance(name, key->name);
        if ((key->sections & section) != 0 && distance < least) {
            nearest = key;
            least = distance;
        }
    }
    return nearest;
}

static char *unknown_key(const struct value *map, const struct node *node, enum section section)
{
    const char *shown = word_shown(node->name);
    const struct config_key *nearest = nearest_key(map, node->name, section);
    if (nearest != NULL) {
        return config_message(map->config, node->line, "unknown key `%s`; did you mean `%s`?",
                              shown, nearest->name);
    }
    struct buffer known = {0};
    for (const struct config_key *key = map->keys; key->name != NULL; key++) {
        if ((key->sections & section) != 0) {
            buffer_printf(&known, "%s%s", known.size > 0 ? ", " : "", key->name);
        }
    }
    char *mistake =
        config_message(map->config, node->line, "unknown key `%s`; the keys here are %s", shown,
                       buffer_string(&known));
    buffer_free(&known);
    return mistake;
}

static char *read_key(const struct value *map, const struct config_key *key,
                      const struct node *node)
{
    struct value value = value_within(map, node, (char *)map->place + key->offset);
    value.min = key->min;
    value.max = key->max;
    return key->read(&value);
}

static char *read_entry(const struct value *map, const struct node *node, enum section section)
{
    const struct config_key *key = find_key(map, node->name, section);
    if (key != NULL) {
        return read_key(map, key, node);
    }
    const struct config_key *stray = find_key(map, node->name, ANY_SECTION);
    if (stray != NULL) {
        return config_message(map->config, node->line, "`%s` belongs %s", stray->name,
                              where_it_belongs(stray));
    }
    return unknown_key(map, node, section);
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

void keys_set_defaults(const struct value *map, enum section section)
{
    for (const struct config_key *key = map->keys; key->name != NULL; key++) {
        if ((key->sections & section) != 0 && key->otherwise != NULL) {
            const struct node node = {NODE_TEXT, (char *)key->name, .text = (char *)key->otherwise};
            const char *mistake = read_key(map, key, &node);
            assert(mistake == NULL);
        }
    }
}

bool keys_include(const struct value *map, const char *name, enum section section)
{
    return find_key(map, name, section) != NULL;
}

char *keys_read_as(const struct value *value, const char *name, enum section section)
{
    const struct config_key *key = find_key(value, name, section);
    assert(key != NULL);
    return read_key(value, key, value->node);
}
