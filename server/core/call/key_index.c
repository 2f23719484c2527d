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

/* Open addressing, with the hash beside the pointer: a look-up visits no other key's item. */
struct key_slot {
    uint64_t hash;
    struct item *item; /* NULL if the slot is free */
};

static size_t home_of(const struct key_index *index, uint64_t hash)
{
    return hash & (index->slot_count - 1);
}

static size_t after(const struct key_index *index, size_t place)
{
    return (place + 1) & (index->slot_count - 1);
}

static void fill_slot(struct key_index *index, struct key_slot slot)
{
    size_t place = home_of(index, slot.hash);
    while (index->slots[place].item != NULL) {
        place = after(index, place);
    }
    index->slots[place] = slot;
}

void key_index_reserve(struct key_index *index, size_t item_count)
{
    const size_t wanted = item_count * 2;
    if (index->slot_count >= wanted) {
        return;
    }
    const struct key_index old = *index;
    index->slot_count = 4;
    while (index->slot_count < wanted) {
        index->slot_count *= 2;
    }
    index->slots = memory_new(index->slot_count, sizeof *index->slots);
    for (size_t i = 0; i < old.slot_count; i++) {
        if (old.slots[i].item != NULL) {
            fill_slot(index, old.slots[i]);
        }
    }
    free(old.slots);
}

static bool has_key(const struct item *item, struct key key)
{
    if (item->key_count < key.count) {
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
    if (index->item_count == 0) {
        return NULL;
    }
    for (size_t place = home_of(index, key.hash);; place = after(index, place)) {
        const struct key_slot *slot = &index->slots[place];
        if (slot->item == NULL || (slot->hash == key.hash && has_key(slot->item, key))) {
            return slot->item;
        }
    }
}

void key_index_add(struct key_index *index, struct item *item)
{
    key_index_reserve(index, ++index->item_count);
    fill_slot(index, (struct key_slot){item->key_hash, item});
}

/* Closes the gap with any later slot whose search would otherwise stop at it. */
void key_index_remove(struct key_index *index, struct item *item)
{
    const size_t mask = index->slot_count - 1;
    size_t gap = home_of(index, item->key_hash);
    while (index->slots[gap].item != item) {
        gap = after(index, gap);
    }
    for (size_t next = after(index, gap); index->slots[next].item != NULL;
         next = after(index, next)) {
        if (((next - home_of(index, index->slots[next].hash)) & mask) >= ((next - gap) & mask)) {
            index->slots[gap] = index->slots[next];
            gap = next;
        }
    }
    index->slots[gap].item = NULL;
    index->item_count--;
}

void key_index_free(struct key_index *index)
{
    free(index->slots);
    *index = (struct key_index){0};
}
