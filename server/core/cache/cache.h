/* A pipeline's read cache, as its backends see it: the change feed says what to forget and for how
 * long the rest may be trusted, and a shared store can take the place of memory. Keys go by their
 * key_hash. Engine thread only. */
#pragma once

#include "server/core/cache/store.h"
#include "server/core/schema/settings.h"

struct cache;
struct item;
struct schema;

struct cache_settings {
    int64_t ttl_us;
    size_t max_size_bytes;
    bool follows_feed;   /* it is used only while a feed vouches for it */
    struct names tables; /* whose rows it shows, spelled as a schema's `source` is */
    uint64_t seed;       /* secret */
    /* With a feed; may be NULL. Core's own time is that of the turn's start, and the process or the
     * machine may have been suspended since. This clock is read afresh, and counts such time. */
    int64_t (*read_boot_clock)(void);
};

/* A feed's word that it has reported every change up to some moment. */
struct feed_mark {
    int64_t trust_until_us;
    int64_t trust_until_boot_us; /* the same moment, by `read_boot_clock` */
    int64_t lag_us;
    /* The stretch of the database's log that it has followed without a break. */
    uint64_t first_position;
    uint64_t last_position;
    uint64_t catalog_digest; /* changes with all that the log does not tell */
};

/* The present one. */
const struct schema *cache_schema(const struct cache *cache);

/* Whether reads use it now. */
bool cache_is_live(const struct cache *cache);

/* The row whose key had this hash under the pipeline's first schema has changed. */
void cache_forget_row(struct cache *cache, uint64_t hash);

void cache_forget_all(struct cache *cache);

void cache_hear_feed(struct cache *cache, const struct feed_mark *mark);
void cache_lose_feed(struct cache *cache);

/* The rest is for a store that replicas share. So that a slow fill cannot overwrite another
 * replica's eviction, a miss leaves a lease under its key, which any eviction removes, and only a
 * fill that names the lease still there is kept. */

enum {
    NO_LEASE = 0,
};

struct lookup_key {
    struct store_key key;
    struct item *item; /* core's own */
    /* For the store to set: one or neither. `rows` is borrowed until lookup_finish returns. */
    struct carpool_text rows;
    uint64_t lease;
};

struct lookup {
    struct cache *cache;
    uint32_t count;
    struct lookup_key keys[];
};

struct fill {
    struct store_key key;
    uint64_t lease;
    struct carpool_text rows; /* none: only give the lease back */
};

struct eviction;

/* Embed it. It acts on what it is given in that order. */
struct shared_store {
    bool is_usable;
    /* Borrows until lookup_finish, which comes soon whatever happens, and may come at once. */
    void (*look_up)(struct shared_store *shared, struct lookup *lookup);
    void (*fill)(struct shared_store *shared, const struct fill *fills, size_t count);
    /* No hashes: everything, which is also how it learns of a new schema. Ends likewise, with
     * eviction_finish. If it fails, the store must forget everything before its next look-up. */
    void (*forget)(struct shared_store *shared, const uint64_t *hashes, size_t count,
                   struct eviction *eviction);
    void (*hear_feed)(struct shared_store *shared, const struct feed_mark *mark);
};

/* Before any call. Borrows `shared`. */
void cache_share(struct cache *cache, struct shared_store *shared);

void lookup_finish(struct lookup *lookup);
void eviction_finish(struct eviction *eviction, uint64_t dropped_count);
