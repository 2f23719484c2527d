/* Reads: look-ups and fills. */
#include <stdlib.h>
#include <strings.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"

enum {
    /* With more stripes, fewer fills are given up for another key's write. */
    BYTES_PER_STRIPE = 1024,
    MOST_STRIPES = 1 << 16,
};

void cache_free(struct cache *cache)
{
    list_remove(&cache->link);
    store_clear(&cache->store);
    buffer_free(&cache->key);
    buffer_free(&cache->unasked);
    buffer_free(&cache->unsent_hashes);
    buffer_free(&cache->held_calls);
    free(cache->forgotten_us);
    free(cache);
}

const struct schema *cache_schema(const struct cache *cache)
{
    return cache->pipeline->schema;
}

bool cache_is_live(const struct cache *cache)
{
    return cache->pipeline->scheduler->now_us < cache->trust_until_us &&
           (cache->shared == NULL || cache->shared->is_usable);
}

struct store_key cache_key(struct cache *cache, const struct item *item)
{
    struct buffer *key = &cache->key;
    key->size = 0;
    /* Never empty, even for a query with no params. */
    wire_put_byte(key, (uint8_t)item->cell_count);
    for (const struct cell *cell = item->cells; cell < item->cells + item->cell_count; cell++) {
        wire_put_byte(key, cell->form);
        if (cell->form == CELL_INTEGER) {
            buffer_append(key, &cell->integer, sizeof cell->integer);
        } else if (cell->form == CELL_BYTES) {
            wire_put_text(key, cell_text(cell));
        }
    }
    memory_require(!key->failed);
    return (struct store_key){item->key_hash, buffer_text(key)};
}

void cache_conclude(struct cache *cache, struct item *item, struct carpool_text rows)
{
    struct call *call = item->call;
    if (rows.size > 0 && call_claim_rows(call, rows.size) == CARPOOL_OK) {
        item->rows = (struct carpool_rows){arena_copy(&call->arena, rows).data, rows.size};
        cache->counters->hits++;
        item_answer(item, CARPOOL_OK);
        return;
    }
    cache->counters->misses++;
    /* Expiry passed over it while it was being looked up. */
    if (call_is_over(call, cache->pipeline->scheduler->now_us)) {
        item_answer(item, CARPOOL_TIMEOUT);
    } else {
        admission_queue_read(item);
    }
}

void cache_activate(struct cache *cache)
{
    if (list_is_empty(&cache->link)) {
        list_append(&cache->pipeline->scheduler->busy_caches, &cache->link);
    }
}

static void distrust_feed_after_suspension(struct cache *cache)
{
    int64_t (*read_boot_clock)(void) = cache->settings->read_boot_clock;
    if (read_boot_clock != NULL && read_boot_clock() >= cache->trust_until_boot_us) {
        cache->trust_until_us = 0;
    }
}

/* Puts `item`, which may be NULL, at the end of the line, and looks up the read at its head. */
static void move_line(struct cache *cache, struct item *item)
{
    struct item *first = cache->lined_up[cache->next_place];
    cache->lined_up[cache->next_place] = item;
    cache->next_place = (cache->next_place + 1) % LINED_UP_READS;
    /* Once a round, which falls between every read's arrival and its look-up. */
    if (cache->next_place == 0 && cache->shared == NULL) {
        distrust_feed_after_suspension(cache);
    }
    const struct item *middle =
        cache->lined_up[(cache->next_place + LINED_UP_READS / 2 - 1) % LINED_UP_READS];
    if (middle != NULL) {
        store_prefetch_entry(&cache->store, middle->key_hash);
    }
    if (first == NULL) {
        return;
    }
    const int64_t now_us = cache->pipeline->scheduler->now_us;
    cache_conclude(cache, first,
                   cache_is_live(cache) ? store_get(&cache->store, cache_key(cache, first), now_us)
                                        : (struct carpool_text){0});
}

static void take_read(struct pipeline *pipeline, struct item *item)
{
    struct cache *cache = pipeline->cache;
    cache_activate(cache);
    if (cache->shared == NULL) {
        store_prefetch_slot(&cache->store, item->key_hash);
        move_line(cache, item);
    } else if (!cache_is_live(cache) || !cache_ask_shared(cache, item)) {
        cache_conclude(cache, item, (struct carpool_text){0});
    }
}

/* Ends the look-ups in memory, and sends what waits for shared stores. */
static void dispatch(struct scheduler *scheduler)
{
    while (!list_is_empty(&scheduler->busy_caches)) {
        struct cache *cache = CONTAINER_OF(scheduler->busy_caches.next, struct cache, link);
        list_remove(&cache->link);
        for (int i = 0; i < LINED_UP_READS; i++) {
            move_line(cache, NULL);
        }
        cache_send_all(cache);
    }
}

static bool names_a_moving_time(struct carpool_text text)
{
    static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const size_t size = strlen(words[i]);
        for (size_t at = 0; at + size <= text.size; at++) {
            if (strncasecmp(text.data + at, words[i], size) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* To PostgreSQL, 'today' is another key each day. */
static bool key_moves(const struct schema *schema, const struct item *item)
{
    for (const struct cell *cell = item->cells; cell < item->cells + item->cell_count; cell++) {
        const enum field_type type = schema->fields[cell->field].type;
        const bool may_be_time = type == FIELD_TIMESTAMP || type == FIELD_DATE ||
                                 type == FIELD_ARRAY || type == FIELD_OTHER;
        if (may_be_time && cell->form == CELL_BYTES && names_a_moving_time(cell_text(cell))) {
            return true;
        }
    }
    return false;
}

/* No text unless the item's answer may be kept. */
static struct carpool_text rows_to_keep(const struct cache *cache, const struct batch *batch,
                                        const struct item *item)
{
    const bool is_kept =
        item->status == CARPOOL_OK && item->details == NULL && !item->call->request.bypass_cache &&
        batch->started_us > cache->all_forgotten_us &&
        batch->started_us > cache->forgotten_us[item->key_hash % cache->stripe_count] &&
        store_takes(&cache->store, item->source_size + item->rows.size) &&
        !key_moves(cache->pipeline->schema, item);
    return is_kept ? (struct carpool_text){item->rows.data, item->rows.size}
                   : (struct carpool_text){0};
}

static void fill_memory(struct cache *cache, const struct batch *batch, int64_t expires_us)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct item *item = batch->entries[i].item;
        const struct carpool_text rows = rows_to_keep(cache, batch, item);
        if (rows.size > 0) {
            store_put(&cache->store, cache_key(cache, item), rows,
                      cache->pipeline->scheduler->now_us, expires_us);
        }
    }
}

static void fill_shared(struct cache *cache, const struct batch *batch)
{
    struct arena arena = {0};
    struct fill *fills = arena_take(&arena, batch->count * sizeof *fills);
    size_t count = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct item *item = batch->entries[i].item;
        if (item->lease != NO_LEASE) {
            struct store_key key = cache_key(cache, item);
            key.bytes = arena_copy(&arena, key.bytes);
            fills[count++] = (struct fill){key, item->lease, rows_to_keep(cache, batch, item)};
        }
    }
    if (count > 0) {
        cache->shared->fill(cache->shared, fills, count);
    }
    arena_free(&arena);
}

/* An entry's age counts from before its row was read, so that the TTL bounds its staleness. */
static void fill(struct pipeline *pipeline, const struct batch *batch)
{
    struct cache *cache = pipeline->cache;
    const int64_t expires_us = batch->started_us + cache->settings->ttl_us;
    if (!cache_is_live(cache) || cache->pipeline->scheduler->now_us >= expires_us) {
        return;
    }
    if (cache->shared != NULL) {
        fill_shared(cache, batch);
    } else {
        fill_memory(cache, batch, expires_us);
    }
}

void cache_count(struct cache *cache)
{
    struct cache_counters *counters = cache->counters;
    counters->live = cache_is_live(cache);
    if (cache->pipeline->scheduler->now_us >= cache->trust_until_us) {
        counters->feed_lag_us = (uint64_t)(cache->pipeline->scheduler->now_us - cache->heard_us);
    }
    if (cache->shared == NULL) {
        counters->evictions = cache->store.dropped;
        counters->entries = cache->store.index.entry_count;
        counters->bytes = store_resident_bytes(&cache->store);
    }
}

struct cache *cache_new(struct pipeline *pipeline, const struct cache_settings *settings)
{
    static const struct cache_hooks hooks = {take_read, fill, cache_note_write, cache_note_schema,
                                             dispatch};
    struct cache *cache = memory_new(1, sizeof *cache);
    cache->pipeline = pipeline;
    cache->settings = settings;
    cache->counters = &cache->pipeline->counters.cache;
    cache->counters->is_on = true;
    cache->trust_until_us = settings->follows_feed ? 0 : CORE_NEVER;
    cache->heard_us = pipeline->scheduler->now_us;
    const size_t stripes = settings->max_size_bytes / BYTES_PER_STRIPE + 1;
    cache->stripe_count = stripes < MOST_STRIPES ? stripes : MOST_STRIPES;
    cache->forgotten_us = memory_new(cache->stripe_count, sizeof *cache->forgotten_us);
    store_init(&cache->store, settings->max_size_bytes, settings->seed);
    list_init(&cache->link);
    pipeline->cache = cache;
    pipeline->scheduler->cache_hooks = &hooks;
    cache_link_writers(pipeline->scheduler);
    return cache;
}
