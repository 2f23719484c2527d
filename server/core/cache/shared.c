/* The traffic to a shared store. It gathers during a turn and leaves at the dispatch. */
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"

enum {
    MOST_LOOKUP_KEYS = 256,
    /* Past these, reads go to the database, and evicting everything is the lesser work. */
    MOST_ASKING = 16384,
    MOST_EVICTED_KEYS = 16384,
};

struct eviction {
    struct cache *cache;
    struct buffer held_calls;
};

void cache_share(struct cache *cache, struct shared_store *shared)
{
    cache->shared = shared;
}

bool cache_ask_shared(struct cache *cache, struct item *item)
{
    if (cache->asking_count >= MOST_ASKING || !store_takes(&cache->store, item->source_size)) {
        return false;
    }
    cache->asking_count++;
    buffer_append(&cache->unasked, &item, sizeof(struct item *));
    memory_require(!cache->unasked.failed);
    return true;
}

void cache_hold_call(struct cache *cache, struct call *call)
{
    if (cache->forgets_all || cache->unsent_hashes.size > 0) {
        call_hold(call);
        buffer_append(&cache->held_calls, &call, sizeof(struct call *));
    }
}

void cache_send_evictions(struct cache *cache)
{
    struct buffer *hashes = &cache->unsent_hashes;
    const size_t count = hashes->size / sizeof(uint64_t);
    if (count == 0 && !cache->forgets_all) {
        return;
    }
    memory_require(!hashes->failed && !cache->held_calls.failed);
    struct eviction *eviction = memory_new(1, sizeof *eviction);
    *eviction = (struct eviction){cache, cache->held_calls};
    const bool forgets_all = cache->forgets_all || count > MOST_EVICTED_KEYS;
    cache->held_calls = (struct buffer){0};
    cache->forgets_all = false;
    cache->shared->forget(cache->shared, (const uint64_t *)hashes->data, forgets_all ? 0 : count,
                          eviction);
    buffer_clear(hashes);
}

void eviction_finish(struct eviction *eviction, uint64_t dropped_count)
{
    struct call **calls = (struct call **)eviction->held_calls.data;
    for (size_t i = 0; i < eviction->held_calls.size / sizeof(struct call *); i++) {
        call_release(calls[i]);
    }
    eviction->cache->counters->evictions += dropped_count;
    buffer_free(&eviction->held_calls);
    free(eviction);
}

static void send_lookup(struct cache *cache, struct item *const *items, size_t count)
{
    struct lookup *lookup = memory_new(1, sizeof *lookup + count * sizeof *lookup->keys);
    lookup->cache = cache;
    for (; lookup->count < count; lookup->count++) {
        struct item *item = items[lookup->count];
        struct store_key key = cache_key(cache, item);
        key.bytes = arena_copy(&item->call->arena, key.bytes);
        lookup->keys[lookup->count] = (struct lookup_key){.key = key, .item = item};
    }
    cache->shared->look_up(cache->shared, lookup);
}

void lookup_finish(struct lookup *lookup)
{
    struct cache *cache = lookup->cache;
    for (const struct lookup_key *key = lookup->keys; key < lookup->keys + lookup->count; key++) {
        key->item->lease = key->lease;
        cache_conclude(cache, key->item, key->rows);
    }
    cache->asking_count -= lookup->count;
    free(lookup);
}

void cache_send_all(struct cache *cache)
{
    cache_send_evictions(cache);
    struct item *const *items = (struct item *const *)cache->unasked.data;
    const size_t count = cache->unasked.size / sizeof(struct item *);
    for (size_t sent = 0; sent < count; sent += MOST_LOOKUP_KEYS) {
        send_lookup(cache, items + sent,
                    count - sent < MOST_LOOKUP_KEYS ? count - sent : MOST_LOOKUP_KEYS);
    }
    buffer_clear(&cache->unasked);
}
