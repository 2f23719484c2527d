/* Keeps caches true through PostgreSQL's logical decoding: pgoutput, the publication `carpool` and
 * a temporary slot. It has a thread and two connections of its own; the engine only takes its news.
 *
 *   inspect.c       whether a cache's tables can be followed, and whether they have changed
 *   publishing.c    what it takes to publish a table, without breaking its writes
 *   dependencies.c  what a query reads, through views and functions
 *   problems.c      why a table cannot be followed, and the message that says so
 *   replication.c   one replication connection: its slot, its stream, and how far it has come
 *   changes.c       from pgoutput's messages to keys, held back until queries see the change
 *   watch.c         the hand-over to the engine
 */
#pragma once

#include "server/backend/feed/dependencies.h"
#include "server/config/config.h"
#include "server/core/cache/cache.h"

struct engine;
struct feed;

struct feed_subject {
    struct cache *cache;
    const struct pipeline_config *config;
    struct names tables; /* qualified and quoted */
    struct cached_query query;
};

/* Blocks, and starts no thread. On failure returns NULL and sets `*error` to what is missing, with
 * the SQL that supplies it; the caller frees it. Borrows what the subjects point to. */
[[nodiscard]] struct feed *feed_open(struct engine *engine, const struct config *config,
                                     const struct feed_subject *subjects, size_t count,
                                     char **error);

/* False if there is no thread to spare. */
[[nodiscard]] bool feed_start(struct feed *feed);

/* The clock of a mark's `trust_until_boot_us`. Any thread. */
int64_t feed_read_boot_clock(void);

void feed_close(struct feed *feed);
