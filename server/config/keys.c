#include "server/config/keys.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/buffer.h"
#include "proto/base/text.h"
#include "server/config/features.h"
#include "server/config/pipelines.h"
#include "server/config/security.h"
#include "server/config/words.h"

struct config_key {
    const char *name;
    enum section sections;
    value_reader *read;
    size_t offset; /* of its place in the section's struct */
    int64_t min;
    int64_t max;
    const char *otherwise; /* its default, as a user would write it; NULL leaves its place zeroed */
};

static char *read_listen(const struct value *value)
{
    ((struct listen_config *)value->place)->line = value->node->line;
    return keys_read(value, SECTION_LISTEN);
}

#define TOP(member) .offset = offsetof(struct config, member)
#define LISTEN(member) .offset = offsetof(struct listen_config, member)
#define PIPELINE(member) .offset = offsetof(struct pipeline_config, member)
#define FIELD(member) .offset = offsetof(struct field_config, member)
#define CACHE(member) .offset = offsetof(struct cache_config, member)
#define JOBS(member) .offset = offsetof(struct jobs_config, member)
#define TLS(member) .offset = offsetof(struct tls_config, member)
#define IDENTITY(member) .offset = offsetof(struct identity_config, member)
#define WHOLE .offset = 0

#define YEAR_US (365 * DAY_US)
#define ANY_SECTION ((enum section) ~0U)

static const struct config_key keys[] = {
    {"database", SECTION_TOP, value_read_database, TOP(database), .otherwise = ""},
    {"max_connections", SECTION_TOP, value_read_count, TOP(max_connections), 2, 1024,
     .otherwise = "10"},
    {"pooler", SECTION_TOP, value_read_boolean, TOP(pooler)},
    {"listen", SECTION_TOP, read_listen, TOP(listen)},
    {"tls", SECTION_TOP, security_read_tls, TOP(tls)},
    {"access", SECTION_TOP, security_read_access, WHOLE},
    {"drain_delay", SECTION_TOP, value_read_duration, TOP(drain_delay_us), 0, HOUR_US},
    {"remember_producers", SECTION_TOP, value_read_duration, TOP(remember_producers_us), SECOND_US,
     10 * YEAR_US, .otherwise = "7d"},
    {"traces", SECTION_TOP, value_read_url, TOP(traces)},
    {"pipelines", SECTION_TOP, pipelines_read, WHOLE},

    {"grpc", SECTION_LISTEN, value_read_address, LISTEN(grpc), .otherwise = "127.0.0.1:5051"},
    {"http", SECTION_LISTEN, value_read_address, LISTEN(http), .otherwise = "127.0.0.1:5080"},
    {"shm", SECTION_LISTEN, value_read_socket, LISTEN(shm)},
    {"shm_mode", SECTION_LISTEN, value_read_mode, LISTEN(shm_mode), .otherwise = "0600"},
    {"trusted_network", SECTION_LISTEN, value_read_boolean, LISTEN(trusted_network)},
    {"max_connection_age", SECTION_LISTEN, value_read_duration, LISTEN(max_connection_age_us), 0,
     7 * DAY_US, .otherwise = "5m"},

    {"table", SECTION_TABLE, value_read_setting, PIPELINE(table)},
    {"query", SECTION_QUERY, value_read_setting, PIPELINE(query)},
    {"command", SECTION_COMMAND, value_read_setting, PIPELINE(command)},
    {"plugin", SECTION_PLUGIN, value_read_setting, PIPELINE(plugin)},
    {"key", SECTION_TABLE | SECTION_OWN_SQL, value_read_names, PIPELINE(key)},
    {"version", SECTION_TABLE, value_read_setting, PIPELINE(version)},
    {"touch", SECTION_TABLE, value_read_setting, PIPELINE(touch)},
    {"created", SECTION_TABLE, value_read_setting, PIPELINE(created)},
    {"fields", SECTION_TABLE, pipeline_read_fields, WHOLE},
    {"returns", SECTION_TABLE, value_read_names, PIPELINE(returns)},
    {"read_only", SECTION_TABLE, value_read_boolean, PIPELINE(read_only)},
    {"batch_mode", SECTION_TABLE | SECTION_COMMAND, value_read_batch_mode, PIPELINE(batch_mode),
     .otherwise = "auto"},
    {"repeat_keys", SECTION_TABLE | SECTION_COMMAND, value_read_boolean, PIPELINE(repeat_keys)},
    {"params", SECTION_OWN_SQL, pipeline_read_params, WHOLE},
    {"many", SECTION_OWN_SQL, value_read_boolean, PIPELINE(many)},
    {"deduplicate", SECTION_PIPELINE, value_read_boolean, PIPELINE(settings.deduplicate),
     .otherwise = "true"},
    {"cache", SECTION_TABLE | SECTION_QUERY | SECTION_PLUGIN, features_read_cache, WHOLE},
    {"jobs", SECTION_OWN_SQL | SECTION_PLUGIN, features_read_jobs, WHOLE},

    {"batch_size", SECTION_PIPELINE, value_read_count, PIPELINE(settings.batch_size), 1,
     CARPOOL_MAX_ITEMS, .otherwise = "1024"},
    {"max_concurrency", SECTION_PIPELINE, value_read_count, PIPELINE(settings.max_concurrency), 1,
     1024, .otherwise = "2"},
    {"capacity", SECTION_PIPELINE, value_read_count, PIPELINE(settings.capacity), 1, 100000000,
     .otherwise = "65536"},
    {"when_full", SECTION_PIPELINE, value_read_when_full, PIPELINE(settings.when_full),
     .otherwise = "wait"},
    {"timeout", SECTION_PIPELINE, value_read_duration, PIPELINE(settings.timeout_us), 1000,
     MAX_DURATION_US, .otherwise = "30s"},
    {"partition_by", SECTION_PIPELINE, value_read_names, PIPELINE(settings.partition_by)},
    {"partitions", SECTION_PIPELINE, value_read_count, PIPELINE(settings.partitions), 1, 1000000},
    {"max_delay", SECTION_TABLE | SECTION_COMMAND, value_read_duration,
     PIPELINE(settings.max_delay_us), 0, MAX_DURATION_US},
    {"partition_delays", SECTION_TABLE | SECTION_COMMAND, pipeline_read_delays, WHOLE},

    {"column", SECTION_FIELD, value_read_text, FIELD(column)},
    {"min", SECTION_FIELD, value_read_decimal, FIELD(min)},
    {"max", SECTION_FIELD, value_read_decimal, FIELD(max)},

    {"ttl", SECTION_CACHE, value_read_duration, CACHE(ttl_us), 1000, YEAR_US, .otherwise = "30m"},
    {"max_size", SECTION_CACHE, value_read_size, CACHE(max_size_bytes), 64 << 10, INT64_C(1) << 40,
     .otherwise = "64MiB"},
    {"invalidate", SECTION_CACHE, value_read_invalidation, CACHE(invalidate), .otherwise = "wal"},
    {"redis", SECTION_CACHE, value_read_setting, CACHE(redis)},
    {"tables", SECTION_CACHE, value_read_names, CACHE(tables)},

    {"max_running", SECTION_JOBS, value_read_count, JOBS(max_running), 1, 1024, .otherwise = "1"},
    {"capacity", SECTION_JOBS, value_read_count, JOBS(capacity), 1, 100000000,
     .otherwise = "100000"},
    {"max_attempts", SECTION_JOBS, value_read_count, JOBS(max_attempts), 1, 100, .otherwise = "3"},
    {"time_limit", SECTION_JOBS, value_read_duration, JOBS(time_limit_us), 1000, MAX_DURATION_US,
     .otherwise = "10m"},
    {"abandon_after", SECTION_JOBS, value_read_duration, JOBS(abandon_after_us), 0, YEAR_US},
    {"lease", SECTION_JOBS, value_read_duration, JOBS(lease_us), SECOND_US, HOUR_US,
     .otherwise = "10s"},
    {"keep_for", SECTION_JOBS, value_read_duration, JOBS(keep_for_us), 1000, YEAR_US,
     .otherwise = "1h"},

    {"cert", SECTION_TLS, value_read_path, TLS(cert)},
    {"key", SECTION_TLS, value_read_path, TLS(key)},
    {"client_ca", SECTION_TLS, value_read_path, TLS(client_ca)},

    {"name", SECTION_IDENTITY, value_read_text, IDENTITY(name)},
    {"token_file", SECTION_IDENTITY, value_read_path, IDENTITY(token_file)},
    {"read", SECTION_IDENTITY, security_read_rights, IDENTITY(read)},
    {"write", SECTION_IDENTITY, security_read_rights, IDENTITY(write)},
};

static const struct config_key *find_key(const char *name, enum section section)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if ((keys[i].sections & section) != 0 && strcmp(keys[i].name, name) == 0) {
            return &keys[i];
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
static const struct config_key *nearest_key(const char *name, enum section section)
{
    const struct config_key *nearest = NULL;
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
    const struct config_key *nearest = nearest_key(node->name, section);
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

static char *read_key(struct config *config, const struct config_key *key, const struct node *node,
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
    const struct config_key *key = find_key(node->name, section);
    if (key != NULL) {
        return read_key(map->config, key, node, map->place);
    }
    const struct config_key *stray = find_key(node->name, ANY_SECTION);
    if (stray != NULL) {
        return config_message(map->config, node->line, "`%s` belongs %s", stray->name,
                              where_it_belongs(stray));
    }
    return unknown_key(map->config, node, section);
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

void keys_set_defaults(struct config *config, enum section section, void *section_struct)
{
    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if ((key->sections & section) != 0 && key->otherwise != NULL) {
            const struct node node = {NODE_TEXT, (char *)key->name, .text = (char *)key->otherwise};
            const char *mistake = read_key(config, key, &node, section_struct);
            assert(mistake == NULL);
        }
    }
}

bool keys_include(const char *name, enum section section)
{
    return find_key(name, section) != NULL;
}

char *keys_read_as(const struct value *value, const char *name, enum section section)
{
    const struct config_key *key = find_key(name, section);
    assert(key != NULL);
    return read_key(value->config, key, value->node, value->place);
}
