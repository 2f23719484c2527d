#include "server/core/cache/store.h"

#include "proto/base/text.h"
#include "server/base/arena.h"
#include "server/base/memory.h"

enum {
    CACHE_LINE_BYTES = 64,
    MOST_READS = 3,
    PROBATION_SHARE = 10,
    LARGEST_ENTRY_SHARE = 8,
    LARGEST_ENTRY_BYTES = CARPOOL_MAX_ANSWER_BYTES,
    /* A segment is evicted in one go, so it is a small part of the store and quick to walk. */
    SEGMENT_SHARE = 64,
    LARGEST_SEGMENT_BYTES = 256 << 10,
    /* Entries that were read go round again. After this many segments of them the new entry is
     * turned away instead, so that no addition has to walk the whole store. */
    MOST_ROUNDS = 8,
    /* Holes are left alone until the queues hold this many segments' worth. */
    FEWEST_SEGMENTS_TO_TIDY = 4,
};

struct store_segment {
    struct list link;
    size_t size_bytes;
    size_t filled_bytes; /* counting this head */
};

/* The head of an entry. Its key and then its value follow. */
struct stored {
    uint64_t hash;
    int64_t expires_us;
    uint32_t key_size;
    uint32_t value_size : 29;
    uint32_t reads : 2;
    uint32_t is_gone : 1;
    char bytes[];
};

/* Which of a segment's entries are kept when it is freed. */
enum retention {
    KEEP_ALL,
    KEEP_READ,
};

static uint32_t index_hash(const struct store *store, uint64_t hash)
{
    return (uint32_t)(hash * store->multiplier >> 32);
}

static struct hash_slot *home_of(const struct store *store, uint64_t hash)
{
    return hash_table_home(&store->index, index_hash(store, hash));
}

static bool has_hash(const void *entry, const void *hash)
{
    return ((const struct stored *)entry)->hash == *(const uint64_t *)hash;
}

/* NULL if no entry has this hash. */
static struct hash_slot *find_slot(const struct store *store, uint64_t hash)
{
    if (store->index.entry_count == 0) {
        return NULL;
    }
    struct hash_slot *slot =
        hash_table_seek(&store->index, index_hash(store, hash), has_hash, &hash);
    return slot->entry != NULL ? slot : NULL;
}

static size_t index_bytes(const struct store *store)
{
    return store->index.slot_count * sizeof(struct hash_slot);
}

/* The size of the larger index that the next entry needs; mostly 0. */
static size_t new_index_bytes(const struct store *store)
{
    if (store->index.entry_count < store->index.slot_count / 4 * 3) {
        return 0;
    }
    return index_bytes(store) > 0 ? 2 * index_bytes(store) : MEMORY_PAGE_BYTES;
}

static void free_index(struct hash_table index)
{
    if (index.slots != NULL) {
        memory_unmap(index.slots, index.slot_count * sizeof *index.slots);
    }
}

static void add_to_index(struct store *store, struct stored *entry)
{
    const struct hash_table old = store->index;
    const size_t size = new_index_bytes(store);
    if (size > 0) {
        hash_table_move(&store->index, memory_map_table(size), size / sizeof *old.slots);
        free_index(old);
    }
    hash_table_add(&store->index, entry, index_hash(store, entry->hash));
}

static size_t whole_pages(size_t size)
{
    return (size + MEMORY_PAGE_BYTES - 1) / MEMORY_PAGE_BYTES * MEMORY_PAGE_BYTES;
}

static size_t size_of(const struct stored *entry)
{
    return arena_round(sizeof *entry + entry->key_size + entry->value_size);
}

static size_t usual_segment_bytes(const struct store *store)
{
    const size_t share = whole_pages(store->max_size_bytes / SEGMENT_SHARE + 1);
    return share < LARGEST_SEGMENT_BYTES ? share : LARGEST_SEGMENT_BYTES;
}

static struct store_segment *segment_of(struct list *link)
{
    return CONTAINER_OF(link, struct store_segment, link);
}

static void add_segment(const struct store *store, struct store_queue *queue, size_t entry_bytes)
{
    const size_t needed = whole_pages(sizeof(struct store_segment) + entry_bytes);
    const size_t size = needed > usual_segment_bytes(store) ? needed : usual_segment_bytes(store);
    struct store_segment *segment = memory_map(size);
    *segment = (struct store_segment){.size_bytes = size, .filled_bytes = sizeof *segment};
    list_append(&queue->segments, &segment->link);
    queue->resident_bytes += MEMORY_PAGE_BYTES;
}

static struct stored *extend(const struct store *store, struct store_queue *queue, size_t size)
{
    struct store_segment *last = segment_of(queue->segments.previous);
    if (list_is_empty(&queue->segments) || last->size_bytes - last->filled_bytes < size) {
        add_segment(store, queue, size);
        last = segment_of(queue->segments.previous);
    }
    char *place = (char *)last + last->filled_bytes;
    queue->resident_bytes +=
        whole_pages(last->filled_bytes + size) - whole_pages(last->filled_bytes);
    last->filled_bytes += size;
    return (struct stored *)place;
}

static struct store_segment *take_oldest(struct store_queue *queue)
{
    struct store_segment *segment = segment_of(queue->segments.next);
    list_remove(&segment->link);
    queue->resident_bytes -= whole_pages(segment->filled_bytes);
    return segment;
}

static void drop(struct store *store, struct hash_slot *slot)
{
    struct stored *entry = slot->entry;
    entry->is_gone = true;
    store->entry_bytes -= size_of(entry);
    store->dropped++;
    hash_table_remove(&store->index, slot);
}

static void keep_or_drop(struct store *store, struct stored *entry, enum retention retention,
                         int64_t now_us)
{
    struct hash_slot *slot = find_slot(store, entry->hash);
    const bool is_kept = retention == KEEP_ALL || entry->reads > 0;
    if (!is_kept || now_us >= entry->expires_us) {
        home_of(store, entry->hash)->note = (uint32_t)entry->hash;
        drop(store, slot);
        return;
    }
    entry->reads -= retention == KEEP_READ;
    slot->entry = memcpy(extend(store, &store->main, size_of(entry)), entry, size_of(entry));
}

static void recycle_oldest(struct store *store, struct store_queue *queue, enum retention retention,
                           int64_t now_us)
{
    struct store_segment *segment = take_oldest(queue);
    for (size_t at = sizeof *segment; at < segment->filled_bytes;) {
        struct stored *entry = (struct stored *)((char *)segment + at);
        at += size_of(entry);
        if (!entry->is_gone) {
            keep_or_drop(store, entry, retention, now_us);
        }
    }
    memory_unmap(segment, segment->size_bytes);
}

static struct store_queue *queue_to_shrink(struct store *store)
{
    const bool is_over = store->probation.resident_bytes > store->max_size_bytes / PROBATION_SHARE;
    return is_over || list_is_empty(&store->main.segments) ? &store->probation : &store->main;
}

static size_t queue_bytes(const struct store *store)
{
    return store->probation.resident_bytes + store->main.resident_bytes;
}

/* While the queues are mostly the holes of removed entries, closing those makes room enough. */
static bool is_mostly_holes(const struct store *store)
{
    return store->entry_bytes < queue_bytes(store) / 4;
}

/* Without this, a few keys that keep changing would in time take all the memory allowed. */
static void close_some_holes(struct store *store, int64_t now_us)
{
    if (is_mostly_holes(store) &&
        queue_bytes(store) >= FEWEST_SEGMENTS_TO_TIDY * usual_segment_bytes(store)) {
        const bool main_is_larger = store->main.resident_bytes > store->probation.resident_bytes;
        recycle_oldest(store, main_is_larger ? &store->main : &store->probation, KEEP_ALL, now_us);
    }
}

static bool has_room(const struct store *store, size_t entry_bytes)
{
    const size_t needed =
        whole_pages(sizeof(struct store_segment) + entry_bytes) + new_index_bytes(store);
    return store_resident_bytes(store) + needed <= store->max_size_bytes;
}

static bool make_room(struct store *store, size_t entry_bytes, int64_t now_us)
{
    close_some_holes(store, now_us);
    const size_t most_rounds = MOST_ROUNDS + 2 * entry_bytes / usual_segment_bytes(store);
    for (size_t round = 0; !has_room(store, entry_bytes); round++) {
        struct store_queue *queue = queue_to_shrink(store);
        if (round == most_rounds || list_is_empty(&queue->segments)) {
            return false;
        }
        recycle_oldest(store, queue, is_mostly_holes(store) ? KEEP_ALL : KEEP_READ, now_us);
    }
    return true;
}

void store_init(struct store *store, size_t max_size_bytes, uint64_t seed)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    *store = (struct store){
        .max_size_bytes = max_size_bytes,
        .multiplier = (seed * 2 + 1) * golden_ratio,
    };
    list_init(&store->probation.segments);
    list_init(&store->main.segments);
}

static void clear_queue(struct store_queue *queue)
{
    while (!list_is_empty(&queue->segments)) {
        struct store_segment *segment = take_oldest(queue);
        memory_unmap(segment, segment->size_bytes);
    }
}

void store_clear(struct store *store)
{
    store->dropped += store->index.entry_count;
    store->entry_bytes = 0;
    free_index(store->index);
    store->index = (struct hash_table){0};
    clear_queue(&store->probation);
    clear_queue(&store->main);
}

static struct stored *find_live(struct store *store, uint64_t hash, int64_t now_us)
{
    struct hash_slot *slot = find_slot(store, hash);
    struct stored *entry = slot != NULL ? slot->entry : NULL;
    if (entry != NULL && now_us >= entry->expires_us) {
        drop(store, slot);
        return NULL;
    }
    return entry;
}

struct carpool_text store_get(struct store *store, struct store_key key, int64_t now_us)
{
    struct stored *entry = find_live(store, key.hash, now_us);
    if (entry == NULL ||
        !text_equal((struct carpool_text){entry->bytes, entry->key_size}, key.bytes)) {
        return (struct carpool_text){0};
    }
    if (entry->reads < MOST_READS) {
        entry->reads++;
    }
    return (struct carpool_text){entry->bytes + entry->key_size, entry->value_size};
}

void store_prefetch_slot(const struct store *store, uint64_t hash)
{
    if (store->index.entry_count > 0) {
        __builtin_prefetch(home_of(store, hash));
    }
}

static bool is_any([[maybe_unused]] const void *entry, [[maybe_unused]] const void *key)
{
    return true;
}

/* Guesses by the index alone, since looking at an entry is the wait that it is meant to avoid. */
void store_prefetch_entry(const struct store *store, uint64_t hash)
{
    const char *entry =
        store->index.entry_count > 0
            ? hash_table_seek(&store->index, index_hash(store, hash), is_any, NULL)->entry
            : NULL;
    if (entry != NULL) {
        __builtin_prefetch(entry);
        __builtin_prefetch(entry + CACHE_LINE_BYTES);
    }
}

bool store_takes(const struct store *store, size_t key_and_value_bytes)
{
    return key_and_value_bytes <= store->max_size_bytes / LARGEST_ENTRY_SHARE &&
           key_and_value_bytes <= LARGEST_ENTRY_BYTES;
}

void store_put(struct store *store, struct store_key key, struct carpool_text value, int64_t now_us,
               int64_t expires_us)
{
    const struct stored head = {
        .hash = key.hash,
        .expires_us = expires_us,
        .key_size = (uint32_t)key.bytes.size,
        .value_size = (uint32_t)value.size,
    };
    if (!store_takes(store, key.bytes.size + value.size) ||
        find_live(store, key.hash, now_us) != NULL || !make_room(store, size_of(&head), now_us)) {
        return;
    }
    const bool is_back =
        store->index.slot_count > 0 && home_of(store, key.hash)->note == (uint32_t)key.hash;
    struct stored *entry =
        extend(store, is_back ? &store->main : &store->probation, size_of(&head));
    *entry = head;
    memcpy(mempcpy(entry->bytes, key.bytes.data, key.bytes.size), value.data, value.size);
    store->entry_bytes += size_of(entry);
    add_to_index(store, entry);
}

void store_remove(struct store *store, uint64_t hash)
{
    struct hash_slot *slot = find_slot(store, hash);
    if (slot != NULL) {
        drop(store, slot);
    }
}

size_t store_resident_bytes(const struct store *store)
{
    return queue_bytes(store) + index_bytes(store);
}
