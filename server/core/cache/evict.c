/* Writes, EVICT and the feed: what to forget. */
#include "server/base/memory.h"
#include "server/core/cache/state.h"
#include "server/core/call/bind.h"

enum {
    /* How long after its UNKNOWN a write may yet commit. Without a feed, nothing would tell. */
    DOUBT_US = 30 * 1000 * 1000,
};

static int64_t now_us_of(const struct cache *cache)
{
    return cache->pipeline->scheduler->now_us;
}

static void raise_to(int64_t *time_us, int64_t at_least_us)
{
    *time_us = *time_us > at_least_us ? *time_us : at_least_us;
}

/* In both: no batch that begins before `until_us`, or at it, fills what is forgotten. */

static void forget_all(struct cache *cache, int64_t until_us)
{
    raise_to(&cache->all_forgotten_us, until_us);
    store_clear(&cache->store);
    if (cache->shared != NULL) {
        cache->forgets_all = true;
        cache_activate(cache);
    }
}

static void forget_key(struct cache *cache, uint64_t hash, int64_t until_us)
{
    raise_to(&cache->forgotten_us[hash % cache->stripe_count], until_us);
    store_remove(&cache->store, hash);
    if (cache->shared != NULL) {
        buffer_append(&cache->unsent_hashes, &hash, sizeof hash);
        cache_activate(cache);
    }
}

void cache_forget_all(struct cache *cache)
{
    forget_all(cache, now_us_of(cache));
}

void cache_forget_row(struct cache *cache, uint64_t hash)
{
    if (cache->pipeline->key_generation == 0) {
        forget_key(cache, hash, now_us_of(cache));
    } else {
        cache_forget_all(cache);
    }
}

/* A shared store may have been kept true by another replica, and judges that by the marks. */
void cache_lose_feed(struct cache *cache)
{
    cache->trust_until_us = 0;
    raise_to(&cache->all_forgotten_us, now_us_of(cache));
    store_clear(&cache->store);
}

void cache_hear_feed(struct cache *cache, const struct feed_mark *mark)
{
    if (now_us_of(cache) >= cache->trust_until_us) {
        cache_lose_feed(cache);
    }
    cache->trust_until_us = mark->trust_until_us;
    cache->trust_until_boot_us = mark->trust_until_boot_us;
    cache->heard_us = now_us_of(cache) - mark->lag_us;
    cache->counters->feed_lag_us = (uint64_t)mark->lag_us;
    if (cache->shared != NULL && now_us_of(cache) < mark->trust_until_us) {
        cache_send_evictions(cache);
        cache->shared->hear_feed(cache->shared, mark);
    }
}

static bool shows_table(const struct cache *cache, const char *table)
{
    const struct names *tables = &cache->settings->tables;
    for (size_t i = 0; i < tables->count; i++) {
        if (strcmp(tables->names[i], table) == 0) {
            return true;
        }
    }
    return false;
}

static bool have_same_key(const struct schema *a, const struct schema *b)
{
    bool same = a->kind == b->kind && a->key_count == b->key_count && a->exact_key && b->exact_key;
    for (uint16_t i = 0; same && i < a->key_count; i++) {
        same = a->fields[i].type == b->fields[i].type &&
               strcmp(a->fields[i].column, b->fields[i].column) == 0;
    }
    return same;
}

static bool shows_side_effects(const struct cache *cache, const struct schema *writer)
{
    for (size_t i = 0; i < writer->side_effects.count; i++) {
        if (shows_table(cache, writer->side_effects.names[i])) {
            return true;
        }
    }
    return false;
}

static void link_writer(const struct scheduler *scheduler, struct pipeline *writer)
{
    const struct schema *schema = writer->schema;
    buffer_clear(&writer->dependents);
    for (size_t i = 0; i < scheduler->pipeline_count; i++) {
        const struct pipeline *reader = scheduler->pipelines[i];
        if (reader->cache == NULL) {
            continue;
        }
        const struct dependent dependent = {
            .cache = reader->cache,
            .shows_table = schema->kind == SCHEMA_TABLE &&
                           (reader == writer || shows_table(reader->cache, schema->source)),
            .shows_side_effects = shows_side_effects(reader->cache, schema),
            .has_same_key = have_same_key(schema, reader->schema),
        };
        if (dependent.shows_table || dependent.shows_side_effects) {
            buffer_append(&writer->dependents, &dependent, sizeof dependent);
        }
    }
    memory_require(!writer->dependents.failed);
}

void cache_link_writers(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->pipeline_count; i++) {
        link_writer(scheduler, scheduler->pipelines[i]);
    }
}

void cache_note_schema(struct pipeline *pipeline)
{
    cache_link_writers(pipeline->scheduler);
    if (pipeline->cache != NULL) {
        cache_forget_all(pipeline->cache);
    }
}

/* Either the row may have changed, or its writer has just learned something about it that the next
 * read must not contradict. */
static bool touches_row(enum carpool_status status)
{
    return carpool_status_succeeded(status) || status == CARPOOL_UNKNOWN ||
           status == CARPOOL_CONFLICT || status == CARPOOL_NOT_FOUND ||
           status == CARPOOL_ALREADY_EXISTS;
}

static void note_write(const struct pipeline *writer, const struct dependent *dependent,
                       struct item *item, bool is_in_doubt)
{
    struct cache *cache = dependent->cache;
    const bool waits = is_in_doubt && !cache->settings->follows_feed;
    const int64_t until_us = now_us_of(cache) + (waits ? DOUBT_US : 0);
    const bool has_side_effects =
        !writer->schema->only_deletes_have_side_effects || item->op == CARPOOL_DELETE;
    const bool knows_key = dependent->has_same_key && item->generation >= writer->key_generation;
    if ((dependent->shows_side_effects && has_side_effects) ||
        (dependent->shows_table && !knows_key)) {
        forget_all(cache, until_us);
    } else if (dependent->shows_table && item->key_count > 0) {
        forget_key(cache, item->key_hash, until_us);
    }
    cache_hold_call(cache, item->call);
}

void cache_note_write(struct pipeline *writer, struct item *item)
{
    const enum carpool_status status = item->status;
    const struct dependent *dependents = (const struct dependent *)writer->dependents.data;
    const size_t count = touches_row(status) ? writer->dependents.size / sizeof *dependents : 0;
    for (size_t i = 0; i < count; i++) {
        note_write(writer, &dependents[i], item, status == CARPOOL_UNKNOWN);
    }
}

/* A key that is not exact may be cached under any of its spellings. */
static void evict_item(struct cache *cache, struct item *item)
{
    const struct pipeline *pipeline = cache->pipeline;
    struct carpool_outcome problem;
    if (!bind_item(item, pipeline->schema, pipeline->scratch, &problem)) {
        item_set_outcome(item, &problem);
    } else if (pipeline->schema->exact_key) {
        forget_key(cache, key_hash(item->cells, item->key_count), now_us_of(cache));
    } else {
        cache_forget_all(cache);
    }
}

void cache_answer_evict(struct pipeline *pipeline, struct call *call)
{
    struct cache *cache = pipeline->cache;
    if (cache == NULL) {
        /* Callers need not change when the operator turns a cache off. */
        call_answer(call);
        return;
    }
    call->lane = &pipeline->reads;
    call->lane->call_bytes += call->size_bytes;
    call_hold(call);
    if (call->item_count == 0) {
        cache_forget_all(cache);
    }
    for (uint32_t i = 0; i < call->item_count; i++) {
        evict_item(cache, &call->items[i]);
    }
    cache_hold_call(cache, call);
    call_release(call);
}
