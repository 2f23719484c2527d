/* One pipeline's cache in Redis, where its replicas share entries and evictions. Nothing is kept in
 * this process, so an eviction is seen by all as soon as Redis has it. Engine thread only. */
#pragma once

#include "server/config/config.h"

struct cache;
struct engine;
struct redis;

/* Where a cache's rows come from. */
struct redis_origin {
    /* Replicas that agree on this share evictions. It outlasts a failover, so a physical copy of
     * the database has the same. */
    const char *names;
    /* They share rows only if they agree on these too. The server may change at any time. */
    const char *oids;
    int64_t (*server_id)(void);
};

/* Takes the place of the cache's memory, and does not connect yet. Borrows all. On failure returns
 * NULL and sets `*problem`. */
[[nodiscard]] struct redis *redis_open(struct engine *engine, struct cache *cache,
                                       const struct pipeline_config *config,
                                       struct redis_origin origin, const char **problem);

void redis_start(struct redis *redis);

/* Whether its last attempt to connect failed. */
bool redis_is_away(const struct redis *redis);

/* When core is idle. */
void redis_close(struct redis *redis);
