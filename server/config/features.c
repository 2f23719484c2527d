#include "server/config/features.h"

#include "proto/base/text.h"
#include "server/config/keys.h"

/* A map or nothing at all turns the feature on, and so does `true`. */
static char *read_feature(const struct value *value, bool *is_on, enum section section, void *place)
{
    const struct value map = value_within(value, value->node, place);
    keys_set_defaults(&map, section);
    if (value->node->kind != NODE_TEXT) {
        *is_on = true;
        return keys_read(&map, section);
    }
    return value_is_switch(value, is_on) ? NULL
                                         : value_must_be(value, "a map of settings, true or false");
}

char *features_read_cache(const struct value *value)
{
    struct pipeline_config *pipeline = value->place;
    pipeline->cache = (struct cache_config){.line = value->node->line};
    return read_feature(value, &pipeline->cache.is_on, SECTION_CACHE, &pipeline->cache);
}

char *features_read_jobs(const struct value *value)
{
    struct pipeline_config *pipeline = value->place;
    pipeline->jobs = (struct jobs_config){.line = value->node->line};
    return read_feature(value, &pipeline->jobs.is_on, SECTION_JOBS, &pipeline->jobs);
}

static char *settle_plugin_cache(const struct value *value)
{
    struct cache_config *cache = &((struct pipeline_config *)value->place)->cache;
    const bool is_chosen = node_find(node_find(value->node, "cache"), "invalidate") != NULL;
    if (cache->tables.count > 0 || (is_chosen && cache->invalidate == INVALIDATE_WAL)) {
        return config_message(value->config, cache->line,
                              "a plug-in's answers come from no table, so only `ttl` expires "
                              "them; remove `invalidate` and `tables`");
    }
    cache->invalidate = INVALIDATE_TTL;
    return NULL;
}

static const char *cache_mistake(const struct pipeline_config *pipeline)
{
    const struct cache_config *cache = &pipeline->cache;
    if (pipeline->jobs.is_on) {
        return "a job always runs, and its ticket keeps the result; remove `cache`, or `jobs`";
    }
    if (!pipeline->settings.deduplicate) {
        return "a cache gives equal requests one answer; remove `cache`, or `deduplicate`";
    }
    if (pipeline->table.text != NULL && cache->tables.count > 0) {
        return "a table's cache follows that table alone; remove `tables`";
    }
    if (pipeline->query.text != NULL && cache->invalidate == INVALIDATE_WAL &&
        cache->tables.count == 0) {
        return "a query's cache must know which changes evict it; add `tables: [a, b]`, naming "
               "every table that the query reads, or choose `invalidate: ttl`";
    }
    return NULL;
}

char *features_settle_cache(const struct value *value)
{
    const struct pipeline_config *pipeline = value->place;
    if (!pipeline->cache.is_on) {
        return NULL;
    }
    const char *mistake = cache_mistake(pipeline);
    if (mistake != NULL) {
        return config_message(value->config, pipeline->cache.line, "%s", mistake);
    }
    return pipeline->plugin.text != NULL ? settle_plugin_cache(value) : NULL;
}

/* A limit of the pipeline holds for its jobs, just as if it stood under `jobs`. */
static char *adopt_limits(const struct value *value)
{
    static const char *const limits[][2] = {
        {"timeout", "time_limit"}, {"capacity", "capacity"}, {"max_concurrency", "max_running"}};
    struct pipeline_config *pipeline = value->place;
    char *mistake = NULL;
    for (size_t i = 0; i < COUNT_OF(limits) && mistake == NULL; i++) {
        const struct node *limit = node_find(value->node, limits[i][0]);
        if (limit != NULL && node_find(node_find(value->node, "jobs"), limits[i][1]) != NULL) {
            mistake = config_message(value->config, limit->line,
                                     "`%s` sets the same limit as `%s` under `jobs`; remove one",
                                     limits[i][0], limits[i][1]);
        } else if (limit != NULL) {
            const struct value adopted = value_within(value, limit, &pipeline->jobs);
            mistake = keys_read_as(&adopted, limits[i][1], SECTION_JOBS);
        }
    }
    return mistake;
}

char *features_settle_jobs(const struct value *value)
{
    static const char *const batching_keys[] = {"when_full", "partition_by", "max_delay",
                                                "batch_mode"};
    struct pipeline_config *pipeline = value->place;
    if (!pipeline->jobs.is_on) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(batching_keys); i++) {
        const struct node *node = node_find(value->node, batching_keys[i]);
        if (node != NULL) {
            return config_message(value->config, node->line,
                                  "jobs wait in one line, which refuses more when it is full, and "
                                  "each runs alone; remove `%s`",
                                  node->name);
        }
    }
    char *mistake = adopt_limits(value);
    pipeline->settings.timeout_us = pipeline->jobs.time_limit_us;
    pipeline->settings.batch_size = 1;
    pipeline->settings.max_concurrency = pipeline->jobs.max_running;
    pipeline->settings.borrows_slots = false;
    return mistake;
}

char *features_check(const struct config *config, const struct pipeline_config *pipeline)
{
    if (config->pooler && pipeline->cache.is_on && pipeline->cache.invalidate == INVALIDATE_WAL) {
        return config_message(config, pipeline->cache.line,
                              "the change feed cannot pass through a pooler; connect straight to "
                              "PostgreSQL, or choose `invalidate: ttl`");
    }
    return NULL;
}
