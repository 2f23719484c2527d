/* A cache's state, and where it meets an item's way. Private to core.
 *
 *   cache.c   reads: look-ups and fills
 *   evict.c   writes, EVICT and the feed: what to forget
 *   shared.c  the traffic to a shared store
 */
#pragma once

#include "server/core/batch/pipeline.h"
#include "server/core/cache/cache.h"

enum {
    /* Reads wait for their look-up in a short line, while their memory is fetched. */
    LINED_UP_READS = 8,
};

struct cache {
    struct pipeline *pipeline;
    const struct cache_settings *settings;
    struct cache_counters *counters;
    struct store store;
    struct buffer key; /* the last one spelled */
    int64_t trust_until_us;
    int64_t trust_until_boot_us;
    int64_t heard_us; /* the last moment that the feed has vouched for */

    /* When keys were last forgotten, several to a stripe. A batch that began no later than that may
     * have read the old row, and fills nothing. */
    int64_t *forgotten_us;
    size_t stripe_count;
    int64_t all_forgotten_us;

    struct list link; /* among the busy caches, while it has work for the next dispatch */
    struct item *lined_up[LINED_UP_READS]; /* a ring, with NULL for a free place */
    size_t next_place;

    /* What the next dispatch sends to the shared store. */
    struct shared_store *shared; /* or NULL */
    struct buffer unasked;       /* pointers to items */
    size_t asking_count;         /* those, and the items of look-ups under way */
    struct buffer unsent_hashes;
    bool forgets_all;
    struct buffer held_calls; /* not answered until other replicas see their evictions too */
};

/* A cache that a pipeline's writes make stale. */
struct dependent {
    struct cache *cache;
    bool shows_table; /* the one that is written */
    bool shows_side_effects;
    bool has_same_key;
};

/* cache.c */

struct cache *cache_new(struct pipeline *pipeline, const struct cache_settings *settings);
void cache_free(struct cache *cache);

/* Ends a look-up: answers with `rows`, or if there are none queues the item. */
void cache_conclude(struct cache *cache, struct item *item, struct carpool_text rows);

/* Has the next dispatch look at the cache. */
void cache_activate(struct cache *cache);

/* Valid until the next call. */
struct store_key cache_key(struct cache *cache, const struct item *item);

/* Brings the counters of the present state up to date. */
void cache_count(struct cache *cache);

/* evict.c */

/* Finds each pipeline's dependents anew. */
void cache_link_writers(struct scheduler *scheduler);

/* Two of the hooks. */
void cache_note_write(struct pipeline *writer, struct item *item);
void cache_note_schema(struct pipeline *pipeline);

void cache_answer_evict(struct pipeline *pipeline, struct call *call);

/* shared.c */

/* False if the shared store has too much to do already. */
bool cache_ask_shared(struct cache *cache, struct item *item);

/* Holds `call` until the evictions so far have ended. */
void cache_hold_call(struct cache *cache, struct call *call);

void cache_send_evictions(struct cache *cache);

/* Evictions first, so that no look-up overtakes one. */
void cache_send_all(struct cache *cache);
