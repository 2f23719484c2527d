#include "server/backend/cache/caches.h"

#include <event2/event.h>
#include <sodium/randombytes.h>
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/backend/feed/family.h"
#include "server/backend/feed/feed.h"
#include "server/backend/pg/connection/server_choice.h"
#include "server/backend/pg/connection/session.h"
#include "server/backend/pg/postgres.h"
#include "server/backend/pg/trip/trip.h"
#include "server/backend/redis/redis.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

enum {
    /* A little longer than the state that an earlier run left in Redis takes to expire. */
    START_PATIENCE_US = 3 * 1000 * 1000,
    START_POLL_US = 5 * 1000,
};

/* The table first, then its partitions and parents, since a write to any of them may change it. */
#define FAMILY_QUERY(table)                                                                  \
    FAMILY_SQL(table)                                                                        \
    "SELECT format('%I.%I', n.nspname, c.relname), c.oid "                                   \
    "FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace " \
    "ORDER BY c.oid = " table " DESC"

static const char family_by_name_query[] =
    FAMILY_QUERY("COALESCE(to_regclass($1), to_regclass(quote_ident($1)))");
static const char family_by_oid_query[] = FAMILY_QUERY("$1");

/* The same for every replica, however it reaches the database, and after a failover too. */
static const char origin_query[] =
    "SELECT ROW(system_identifier, d.datname, current_user, current_schemas(false)), d.oid "
    "FROM pg_control_system(), pg_database d WHERE d.datname = current_database()";

struct cached {
    const struct pipeline_config *config;
    struct cache_settings settings;
    struct names tables; /* those that the config names, qualified */
    struct cached_query query;
    struct arena arena; /* holds the tables' names and the query's texts */
    struct buffer origin_names;
    struct buffer origin_oids;
    struct cache *cache;
    struct redis *redis;
};

struct caches {
    struct engine *engine;
    const struct config *config;
    struct postgres *postgres;
    struct cached *all;
    size_t count;
    struct feed *feed;
};

static void add_name(struct cached *cached, struct names *names, const char *name)
{
    names->names = memory_resize(names->names, (names->count + 1) * sizeof *names->names);
    names->names[names->count++] = arena_string(&cached->arena, text_of(name));
}

static void add_family(struct cached *cached, const PGresult *family)
{
    for (int row = 0; row < PQntuples(family); row++) {
        add_name(cached, &cached->settings.tables, PQgetvalue(family, row, 0));
    }
}

static char *add_table(const struct caches *caches, struct cached *cached, struct feed_link *link,
                       const char *table)
{
    const PGresult *family = feed_link_query(link, family_by_name_query, table, NULL);
    if (PQntuples(family) == 0) {
        return config_message(
            caches->config, cached->config->cache.line,
            "pipeline %s: cannot find table %s (%s); give its schema as in schema.table, "
            "and put a name with capitals or spaces in double quotes",
            cached->config->settings.name, table,
            link->problem != NULL ? link->problem : "it does not exist");
    }
    add_name(cached, &cached->tables, PQgetvalue(family, 0, 0));
    buffer_printf(&cached->origin_names, "%s ", PQgetvalue(family, 0, 0));
    buffer_printf(&cached->origin_oids, "%s ", PQgetvalue(family, 0, 1));
    add_family(cached, family);
    return NULL;
}

static char *add_tables(const struct caches *caches, struct cached *cached, struct feed_link *link)
{
    const struct pipeline_config *config = cached->config;
    char *error =
        config->table.text != NULL ? add_table(caches, cached, link, config->table.text) : NULL;
    for (size_t i = 0; i < config->cache.tables.count && error == NULL; i++) {
        error = add_table(caches, cached, link, config->cache.tables.names[i]);
    }
    return error;
}

/* So that our own writes evict at once, also from a table that `tables` leaves out. */
static char *add_query(const struct caches *caches, struct cached *cached, struct feed_link *link)
{
    const PGresult *path = feed_link_query(link, "SHOW search_path", NULL, NULL);
    struct dependencies dependencies = {0};
    if (path != NULL) {
        const struct source *source = postgres_pipeline(caches->postgres, cached->config)->source;
        cached->query.statement = arena_string(&cached->arena, text_of(source->statement));
        cached->query.search_path = arena_string(&cached->arena, text_of(PQgetvalue(path, 0, 0)));
    }
    if (dependencies_find(&dependencies, link, &cached->query)) {
        for (size_t i = 0; i < dependencies.tables.count; i++) {
            add_family(cached, feed_link_query(link, family_by_oid_query,
                                               dependencies.tables.names[i], NULL));
        }
    }
    dependencies_free(&dependencies);
    if (link->problem == NULL) {
        return NULL;
    }
    return config_message(caches->config, cached->config->cache.line,
                          "pipeline %s: cannot find out which tables its query reads: %s",
                          cached->config->settings.name, link->problem);
}

static char *add_redis(const struct caches *caches, struct cached *cached, struct feed_link *link)
{
    const struct pipeline_config *config = cached->config;
    const PGresult *origin = feed_link_query(link, origin_query, NULL, NULL);
    const char *problem = link->problem;
    if (origin != NULL) {
        struct buffer *names = &cached->origin_names;
        struct buffer *oids = &cached->origin_oids;
        buffer_append_string(names, PQgetvalue(origin, 0, 0));
        buffer_append_string(oids, PQgetvalue(origin, 0, 1));
        const struct redis_origin parts = {buffer_string(names), buffer_string(oids),
                                           server_choice_rows_id};
        memory_require(!names->failed && !oids->failed);
        cached->redis = redis_open(caches->engine, cached->cache, config, parts, &problem);
    }
    if (problem == NULL) {
        return NULL;
    }
    return config_message(caches->config, config->cache.redis.line, "pipeline %s: %s",
                          config->settings.name, problem);
}

static char *add_cache(struct caches *caches, struct feed_link *link,
                       const struct pipeline_config *config)
{
    /* A session like the pipelines' own, so that a table's name means the same. */
    if (link->session == NULL) {
        link->session = session_open(caches->config, &link->problem);
    }
    if (link->session == NULL) {
        return memory_printf("cannot connect to the database: %s", link->problem);
    }
    struct cached *cached = &caches->all[caches->count++];
    cached->config = config;
    cached->settings = (struct cache_settings){
        .ttl_us = config->cache.ttl_us,
        .max_size_bytes = (size_t)config->cache.max_size_bytes,
        .follows_feed = config->cache.invalidate == INVALIDATE_WAL,
    };
    randombytes_buf(&cached->settings.seed, sizeof cached->settings.seed);
    cached->settings.read_boot_clock = cached->settings.follows_feed ? feed_read_boot_clock : NULL;
    char *error = add_tables(caches, cached, link);
    if (error == NULL && cached->settings.follows_feed && config->query.text != NULL) {
        error = add_query(caches, cached, link);
    }
    if (error != NULL) {
        return error;
    }
    cached->cache =
        core_add_cache(engine_core(caches->engine), config->settings.name, &cached->settings);
    return config->cache.redis.text != NULL ? add_redis(caches, cached, link) : NULL;
}

static char *open_feed(struct caches *caches)
{
    struct feed_subject *subjects = memory_new(caches->count, sizeof *subjects);
    size_t count = 0;
    for (const struct cached *cached = caches->all; cached < caches->all + caches->count;
         cached++) {
        if (cached->settings.follows_feed) {
            subjects[count++] =
                (struct feed_subject){cached->cache, cached->config, cached->tables, cached->query};
        }
    }
    char *error = NULL;
    if (count > 0) {
        caches->feed = feed_open(caches->engine, caches->config, subjects, count, &error);
    }
    free(subjects);
    return error;
}

struct caches *caches_open(struct engine *engine, const struct config *config,
                           struct postgres *postgres, char **error)
{
    struct caches *caches = memory_new(1, sizeof *caches);
    caches->engine = engine;
    caches->config = config;
    caches->postgres = postgres;
    caches->all = memory_new(config->pipeline_count, sizeof *caches->all);
    struct feed_link link = {.stop_descriptor = -1};
    *error = NULL;
    for (size_t i = 0; i < config->pipeline_count && *error == NULL; i++) {
        if (config->pipelines[i].cache.is_on) {
            *error = add_cache(caches, &link, &config->pipelines[i]);
        }
    }
    feed_link_close(&link);
    if (*error == NULL) {
        *error = open_feed(caches);
    }
    if (*error != NULL) {
        caches_close(caches);
        return NULL;
    }
    return caches;
}

/* One that is not live yet, though it may be in a moment; or NULL. */
static const struct cached *find_starting(const struct caches *caches)
{
    for (const struct cached *cached = caches->all; cached < caches->all + caches->count;
         cached++) {
        if (!cache_is_live(cached->cache) &&
            (cached->redis == NULL || !redis_is_away(cached->redis))) {
            return cached;
        }
    }
    return NULL;
}

static void wait_until_live(struct caches *caches)
{
    struct event_base *events = engine_events(caches->engine);
    const int64_t until_us = engine_read_clock(caches->engine) + START_PATIENCE_US;
    while (find_starting(caches) != NULL && engine_read_clock(caches->engine) < until_us) {
        event_base_loopexit(events, &(struct timeval){.tv_usec = START_POLL_US});
        event_base_dispatch(events);
    }
    const struct cached *late = find_starting(caches);
    if (late != NULL) {
        log_warn("pipeline %s: reads go to the database until its cache is live; a change feed "
                 "begins only once the transactions that are open have ended",
                 late->config->settings.name);
    }
}

char *caches_start(struct caches *caches)
{
    if (caches->feed != NULL && !feed_start(caches->feed)) {
        return memory_string("cannot start the change feed's thread");
    }
    for (size_t i = 0; i < caches->count; i++) {
        if (caches->all[i].redis != NULL) {
            redis_start(caches->all[i].redis);
        }
    }
    wait_until_live(caches);
    return NULL;
}

void caches_close(struct caches *caches)
{
    if (caches == NULL) {
        return;
    }
    if (caches->feed != NULL) {
        feed_close(caches->feed);
    }
    for (struct cached *cached = caches->all; cached < caches->all + caches->count; cached++) {
        if (cached->redis != NULL) {
            redis_close(cached->redis);
        }
        free(cached->settings.tables.names);
        free(cached->tables.names);
        arena_free(&cached->arena);
        buffer_free(&cached->origin_names);
        buffer_free(&cached->origin_oids);
    }
    free(caches->all);
    free(caches);
}
