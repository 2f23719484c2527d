#include "server/config/pipelines.h"

#include <stdlib.h>
#include <string.h>

#include "server/base/memory.h"
#include "server/config/features.h"
#include "server/config/keys.h"
#include "server/config/words.h"

enum {
    MAX_NAME_BYTES = 128,
};

/* The first segments of the HTTP door's own paths. */
static const char *const built_in_paths[] = {"_",       "healthz",      "readyz",
                                             "metrics", "openapi.json", NULL};

static bool has_entries(const struct node *node)
{
    return node->kind == NODE_MAP && node->child_count > 0;
}

/* Room for a struct for each entry of `map`. */
static void *take_entries(const struct value *map, size_t entry_size, size_t *count)
{
    *count = map->node->child_count;
    return arena_take(&map->config->arena, *count * entry_size);
}

static struct value entry_of(const struct value *map, size_t index, void *place)
{
    return value_within(map, &map->node->children[index], place);
}

/* 0 if the key is not given. */
static int line_of(const struct value *map, const char *key)
{
    const struct node *node = node_find(map->node, key);
    return node != NULL ? node->line : 0;
}

static char *read_field(const struct value *value, const struct field_config *first)
{
    struct field_config *field = value->place;
    char *name = value->node->name;
    *field = (struct field_config){.name = name, .column = name, .line = value->node->line};
    char *mistake = keys_read(value, SECTION_FIELD);
    if (mistake != NULL) {
        return mistake;
    }
    if (name[0] == '\0') {
        return config_message(value->config, field->line, "give this field a name");
    }
    if (field->min != NULL && field->max != NULL &&
        strtold(field->min, NULL) > strtold(field->max, NULL)) {
        return config_message(value->config, field->line, "`min` is above `max`; swap them");
    }
    for (const struct field_config *earlier = first; earlier < field; earlier++) {
        if (strcmp(earlier->column, field->column) == 0) {
            return config_message(value->config, field->line,
                                  "`%s` and `%s` are the same column; remove one",
                                  word_shown(earlier->name), word_shown(name));
        }
    }
    return NULL;
}

char *pipeline_read_fields(const struct value *value)
{
    if (!has_entries(value->node)) {
        return value_must_be(value, "a map of fields, such as {id: {}, price: {min: 0}}");
    }
    struct pipeline_config *pipeline = value->place;
    pipeline->fields = take_entries(value, sizeof *pipeline->fields, &pipeline->field_count);
    char *mistake = NULL;
    for (size_t i = 0; i < pipeline->field_count && mistake == NULL; i++) {
        const struct value field = entry_of(value, i, &pipeline->fields[i]);
        mistake = read_field(&field, pipeline->fields);
    }
    return mistake;
}

char *pipeline_read_params(const struct value *value)
{
    if (!has_entries(value->node)) {
        return value_must_be(value, "a map of names to SQL types, such as {customer: bigint}");
    }
    struct pipeline_config *pipeline = value->place;
    pipeline->params = take_entries(value, sizeof *pipeline->params, &pipeline->param_count);
    for (size_t i = 0; i < pipeline->param_count; i++) {
        const struct node *node = &value->node->children[i];
        if (node->name[0] == '\0' || strcmp(node->name, "n") == 0) {
            return config_message(value->config, node->line,
                                  "a param needs a name other than `n`, which numbers the "
                                  "requests in `batch`");
        }
        if (node->kind != NODE_TEXT) {
            return config_message(value->config, node->line,
                                  "give the param `%s` an SQL type; inside braces, quote one that "
                                  "holds a comma or brackets, as in \"numeric(18,2)\"",
                                  word_shown(node->name));
        }
        pipeline->params[i] = (struct param_config){node->name, node->text, node->line};
    }
    return NULL;
}

char *pipeline_read_delays(const struct value *value)
{
    if (value->node->kind != NODE_MAP) {
        return value_must_be(value, "a map of partitions to delays, such as {archive: 2s}");
    }
    struct pipeline_settings *settings = &((struct pipeline_config *)value->place)->settings;
    settings->partition_delays =
        take_entries(value, sizeof *settings->partition_delays, &settings->partition_delay_count);
    char *mistake = NULL;
    for (size_t i = 0; i < settings->partition_delay_count && mistake == NULL; i++) {
        struct value delay = entry_of(value, i, &settings->partition_delays[i].delay_us);
        delay.max = MAX_DURATION_US;
        settings->partition_delays[i].partition = delay.node->name;
        mistake = value_read_duration(&delay);
    }
    return mistake;
}

static char *check_name(const struct value *value)
{
    const char *name = value->node->name;
    const int line = value->node->line;
    if (!word_is_made_of(name, NAME_CHARACTERS) || strspn(name, WORD_CHARACTERS) == 0 ||
        strlen(name) > MAX_NAME_BYTES) {
        return config_message(value->config, line,
                              "rename the pipeline `%s`: a name goes into URLs, so it has up to %d "
                              "letters, digits, `_`, `-` and `.`, and starts with neither of the "
                              "last two",
                              word_shown(name), MAX_NAME_BYTES);
    }
    if (word_is_among(name, built_in_paths)) {
        return config_message(value->config, line,
                              "the pipeline `%s` collides with the built-in path /%s; give it "
                              "another name in the config file",
                              name, name);
    }
    for (const struct pipeline_config *earlier = value->config->pipelines; earlier != value->place;
         earlier++) {
        if (strcmp(earlier->settings.name, name) == 0) {
            return config_message(value->config, line,
                                  "two pipelines are named `%s`; give one another name in the "
                                  "config file",
                                  name);
        }
    }
    return NULL;
}

static char *read_keys(const struct value *value)
{
    const int sources = (node_find(value->node, "table") != NULL ? SECTION_TABLE : 0) |
                        (node_find(value->node, "query") != NULL ? SECTION_QUERY : 0) |
                        (node_find(value->node, "command") != NULL ? SECTION_COMMAND : 0) |
                        (node_find(value->node, "plugin") != NULL ? SECTION_PLUGIN : 0);
    const bool has_one = __builtin_popcount(sources) == 1;
    /* Without a source the keys are read all the same: a misspelt one is the likelier mistake. */
    char *mistake = keys_read(value, has_one ? sources : SECTION_PIPELINE);
    if (mistake == NULL && !has_one) {
        return config_message(value->config, value->node->line,
                              "the pipeline `%s` needs exactly one of `table`, `query`, "
                              "`command` and `plugin`, indented under its name",
                              value->node->name);
    }
    return mistake;
}

static char *check_partitions(const struct value *value)
{
    static const char *const dependents[] = {"partitions", "partition_delays", NULL};
    const bool partitioned = node_find(value->node, "partition_by") != NULL;
    for (const char *const *key = dependents; *key != NULL && !partitioned; key++) {
        if (node_find(value->node, *key) != NULL) {
            return config_message(value->config, line_of(value, *key),
                                  "`%s` needs `partition_by`; add it, naming key fields", *key);
        }
    }
    return NULL;
}

static char *check_delays(const struct value *value)
{
    const struct pipeline_settings *settings = &((struct pipeline_config *)value->place)->settings;
    const struct node *late = NULL;
    for (size_t i = 0; i < settings->partition_delay_count && late == NULL; i++) {
        if (settings->partition_delays[i].delay_us >= settings->timeout_us) {
            late = &node_find(value->node, "partition_delays")->children[i];
        }
    }
    if (settings->max_delay_us >= settings->timeout_us) {
        late = node_find(value->node, "max_delay");
    }
    if (late == NULL) {
        return NULL;
    }
    return config_message(value->config, late->line,
                          "`%s` must be below the pipeline's `timeout`, or writes would time out "
                          "as they wait; lower it, or raise `timeout`",
                          word_shown(late->name));
}

static char *check_table(const struct value *value)
{
    const struct pipeline_config *pipeline = value->place;
    if (pipeline->touch.text != NULL && pipeline->created.text != NULL &&
        strcmp(pipeline->touch.text, pipeline->created.text) == 0) {
        return config_message(value->config, pipeline->created.line,
                              "`touch` and `created` name the same column; remove one");
    }
    return NULL;
}

static char *check_has_params(const struct value *value)
{
    const struct pipeline_config *pipeline = value->place;
    const bool is_own_sql = pipeline->query.text != NULL || pipeline->command.text != NULL;
    if (is_own_sql && pipeline->param_count == 0) {
        return config_message(value->config, pipeline->line,
                              "the pipeline `%s` needs `params`, such as {customer: bigint}",
                              pipeline->settings.name);
    }
    return NULL;
}

/* A query's key is always its params, so one that says as much is dropped. */
static char *settle_query(const struct value *value)
{
    struct pipeline_config *pipeline = value->place;
    if (pipeline->query.text == NULL || pipeline->key.count == 0) {
        return NULL;
    }
    bool same = pipeline->key.count == pipeline->param_count;
    for (size_t i = 0; i < pipeline->key.count && same; i++) {
        same = strcmp(pipeline->key.names[i], pipeline->params[i].name) == 0;
    }
    pipeline->key = (struct names){0};
    return same ? NULL
                : config_message(value->config, line_of(value, "key"),
                                 "a query's key is all its params, in order; remove `key`");
}

static char *settle_command_key(const struct value *value)
{
    struct pipeline_config *pipeline = value->place;
    const struct node *key = node_find(value->node, "key");
    if (pipeline->command.text == NULL || (key == NULL && pipeline->jobs.is_on)) {
        return NULL;
    }
    if (key == NULL) {
        return config_message(value->config, pipeline->command.line,
                              "a command needs `key`: list the params that pick its row, so that "
                              "no row comes twice in one statement, or write `key: none`");
    }
    if (key->kind == NODE_TEXT && strcasecmp(key->text, "none") == 0) {
        pipeline->key = (struct names){0};
    }
    for (size_t i = 0; i < pipeline->key.count; i++) {
        if (node_find(node_find(value->node, "params"), pipeline->key.names[i]) == NULL) {
            return config_message(value->config, key->line,
                                  "`key` names `%s`, which is not among `params`; add it there",
                                  word_shown(pipeline->key.names[i]));
        }
    }
    return NULL;
}

static char *settle_deduplicate(const struct value *value)
{
    struct pipeline_config *pipeline = value->place;
    const bool is_uncached_plugin = pipeline->plugin.text != NULL && !pipeline->cache.is_on;
    if (pipeline->command.text == NULL && !is_uncached_plugin && !pipeline->jobs.is_on) {
        return NULL;
    }
    if (pipeline->settings.deduplicate && node_find(value->node, "deduplicate") != NULL) {
        return config_message(
            value->config, line_of(value, "deduplicate"),
            "commands, jobs and uncached plug-ins run every request; remove `deduplicate`");
    }
    pipeline->settings.deduplicate = false;
    return NULL;
}

static struct pipeline_config *append_pipeline(struct config *config, const struct node *node)
{
    const struct value map = {.config = config, .node = node};
    const struct node *returns = node_find(node, "returns");
    const size_t count = config->pipeline_count++;
    if ((count & (count - 1)) == 0) { /* full at each power of two */
        config->pipelines =
            memory_resize(config->pipelines, (2 * count + 1) * sizeof *config->pipelines);
    }
    struct pipeline_config *pipeline = &config->pipelines[count];
    *pipeline = (struct pipeline_config){
        .settings.name = node->name,
        .line = node->line,
        .key_line = line_of(&map, "key"),
        .partition_by_line = line_of(&map, "partition_by"),
        .has_max_concurrency = node_find(node, "max_concurrency") != NULL,
        .has_repeat_keys = node_find(node, "repeat_keys") != NULL,
        .returns_line = line_of(&map, "returns"),
        .returns_bare = returns != NULL && returns->kind == NODE_TEXT,
    };
    pipeline->settings.borrows_slots =
        !pipeline->has_max_concurrency && node_find(node, "batch_size") == NULL;
    return pipeline;
}

static char *read_pipeline(const struct value *value)
{
    static value_reader *const steps[] = {
        check_name,       read_keys,          features_settle_jobs, features_settle_cache,
        check_partitions, check_delays,       check_table,          check_has_params,
        settle_query,     settle_deduplicate, settle_command_key,   NULL,
    };
    char *mistake = NULL;
    for (value_reader *const *step = steps; *step != NULL && mistake == NULL; step++) {
        mistake = (*step)(value);
    }
    return mistake;
}

char *pipelines_read(const struct value *value)
{
    if (!has_entries(value->node)) {
        return value_must_be(value, "a map of names to pipelines, such as {users: {table: users}}");
    }
    char *mistake = NULL;
    for (size_t i = 0; i < value->node->child_count && mistake == NULL; i++) {
        const struct value pipeline =
            entry_of(value, i, append_pipeline(value->config, &value->node->children[i]));
        keys_set_defaults(&pipeline, SECTION_PIPELINE);
        mistake = read_pipeline(&pipeline);
    }
    return mistake;
}
