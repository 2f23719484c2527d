/* One pipeline's cache in Redis, where its replicas share entries and evictions. Nothing is kept in
 * this process, so an eviction is seen by all as soon as Redis has it. Engine thread only. */
#pragma once

#include "server/config/config.h"

struct cache;
struct engine;
struct redis;

/* Takes the place of the cache's memory, and does not connect yet. `origin` tells the database, the
 * role and the tables from all others. Borrows all. On failure returns NULL and sets `*problem`. */
[[nodiscard]] struct redis *redis_open(struct engine *engine, struct cache *cache,
                                       const struct pipeline_config *config, const char *origin,
                                       const char **problem);

void redis_start(struct redis *redis);

/* Whether its last attempt to connect failed. */
bool redis_is_away(const struct redis *redis);

/* When core is idle. */
void redis_close(struct redis *redis);
