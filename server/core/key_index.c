#include "server/core/key_index.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "server/core/memory.h"

uint64_t key_hash(const struct cell *cells, uint16_t count)
{
    uint64_t hash = 0;
    for (uint16_t i = 0; i < count; i++) {
        const struct cell *cell = &cells[i];
        if (cell->form == CELL_INTEGER) {
            hash = XXH3_64bits_withSeed(&cell->integer, sizeof cell->integer, hash);
        } else {
            hash = XXH3_64bits_withSeed(cell->size > 0 ? cell->bytes : "", cell->size, hash);
        }
    }
    return hash;
}

static struct item **bucket_of(const struct key_index *index, uint64_t hash)
{
    return &index->buckets[hash & (index->bucket_count - 1)];
}

static void file_item(struct key_index *index, struct item *item)
{
    struct item **bucket = bucket_of(index, item->key_hash);
    item->next_in_bucket = *bucket;
    *bucket = item;
}

void key_index_reserve(struct key_index *index, size_t item_count)
{
    /* Mostly empty buckets spare a look-up the cache miss of visiting another key's item. */
    const size_t wanted = item_count * 4;
    if (index->bucket_count >= wanted) {
        return;
    }
    const struct key_index old = *index;
    index->bucket_count = 4;
    while (index->bucket_count < wanted) {
        index->bucket_count *= 2;
    }
    index->buckets = memory_new(index->bucket_count, sizeof(struct item *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i] != NULL) {
            struct item *item = old.buckets[i];
            old.buckets[i] = item->next_in_bucket;
            file_item(index, item);
        }
    }
    free(old.buckets);
}

static bool has_key(const struct item *item, struct key key)
{
    if (item->key_hash != key.hash || item->key_count < key.count) {
        return false;
    }
    for (uint16_t i = 0; i < key.count; i++) {
        if (!cell_equal(&item->cells[i], &key.cells[i])) {
            return false;
        }
    }
    return true;
}

struct item *key_index_find(const struct key_index *index, struct key key)
{
    struct item *item = index->item_count > 0 ? *bucket_of(index, key.hash) : NULL;
    while (item != NULL && !has_key(item, key)) {
        item = item->next_in_bucket;
    }
    return item;
}

void key_index_add(struct key_index *index, struct item *item)
{
    key_index_reserve(index, ++index->item_count);
    file_item(index, item);
}

void key_index_remove(struct key_index *index, struct item *item)
{
    struct item **place = bucket_of(index, item->key_hash);
    while (*place != item) {
        place = &(*place)->next_in_bucket;
    }
    *place = item->next_in_bucket;
    index->item_count--;
}

void key_index_free(struct key_index *index)
{
    free(index->buckets);
    *index = (struct key_index){0};
}
