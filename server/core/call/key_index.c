#include "server/core/call/key_index.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "server/base/memory.h"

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

/* The table is kept at most half full. */
void key_index_reserve(struct key_index *index, size_t item_count)
{
    if (index->table.slot_count >= item_count * 2) {
        return;
    }
    size_t slot_count = 4;
    while (slot_count < item_count * 2) {
        slot_count *= 2;
    }
    struct hash_slot *old = index->table.slots;
    hash_table_move(&index->table, memory_new(slot_count, sizeof *old), slot_count);
    free(old);
}

static bool has_key(const void *entry, const void *wanted)
{
    const struct item *item = entry;
    const struct key *key = wanted;
    if (item->key_hash != key->hash || item->key_count < key->count) {
        return false;
    }
    for (uint16_t i = 0; i < key->count; i++) {
        if (!cell_equal(&item->cells[i], &key->cells[i])) {
            return false;
        }
    }
    return true;
}

struct item *key_index_find(const struct key_index *index, struct key key)
{
    if (index->table.entry_count == 0) {
        return NULL;
    }
    return hash_table_seek(&index->table, (uint32_t)key.hash, has_key, &key)->entry;
}

void key_index_add(struct key_index *index, struct item *item)
{
    key_index_reserve(index, index->table.entry_count + 1);
    hash_table_add(&index->table, item, (uint32_t)item->key_hash);
}

static bool is_same(const void *entry, const void *item)
{
    return entry == item;
}

void key_index_remove(struct key_index *index, struct item *item)
{
    struct hash_table *table = &index->table;
    hash_table_remove(table, hash_table_seek(table, (uint32_t)item->key_hash, is_same, item));
}

void key_index_free(struct key_index *index)
{
    free(index->table.slots);
    *index = (struct key_index){0};
}
