#include "server/core/cache/store_index.h"

#include "server/base/memory.h"

enum {
    FEWEST_SLOTS = MEMORY_PAGE_BYTES / sizeof(struct slot),
};

size_t store_index_growth_bytes(const struct store_index *index)
{
    if (index->entry_count < index->slot_count / 4 * 3) {
        return 0;
    }
    return (index->slot_count > 0 ? index->slot_count * 2 : FEWEST_SLOTS) * sizeof(struct slot);
}

static void settle(struct store_index *index, struct stored *entry, uint32_t place)
{
    const size_t mask = index->slot_count - 1;
    size_t at = place & mask;
    while (index->slots[at].entry != NULL) {
        at = (at + 1) & mask;
    }
    index->slots[at].entry = entry;
    index->slots[at].place = place;
}

static void grow(struct store_index *index, size_t size_bytes)
{
    struct store_index old = *index;
    index->slots = memory_map_table(size_bytes);
    index->slot_count = size_bytes / sizeof(struct slot);
    for (size_t i = 0; i < old.slot_count; i++) {
        if (old.slots[i].entry != NULL) {
            settle(index, old.slots[i].entry, old.slots[i].place);
        }
    }
    store_index_clear(&old);
}

void store_index_add(struct store_index *index, struct stored *entry)
{
    const size_t growth_bytes = store_index_growth_bytes(index);
    if (growth_bytes > 0) {
        grow(index, growth_bytes);
    }
    settle(index, entry, store_index_place(index, entry->hash));
    index->entry_count++;
}

/* Moves later entries back into the hole, unless that would put them before their place. */
void store_index_remove(struct store_index *index, struct slot *slot)
{
    const size_t mask = index->slot_count - 1;
    struct slot *slots = index->slots;
    size_t hole = (size_t)(slot - slots);
    for (size_t at = (hole + 1) & mask; slots[at].entry != NULL; at = (at + 1) & mask) {
        if (((at - slots[at].place) & mask) >= ((at - hole) & mask)) {
            slots[hole].entry = slots[at].entry;
            slots[hole].place = slots[at].place;
            hole = at;
        }
    }
    slots[hole].entry = NULL;
    index->entry_count--;
}

void store_index_clear(struct store_index *index)
{
    if (index->slots != NULL) {
        memory_unmap(index->slots, index->slot_count * sizeof(struct slot));
    }
    *index = (struct store_index){.multiplier = index->multiplier};
}
