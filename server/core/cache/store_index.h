/* Finds a store's entries by hash, with linear probing. Private to the store. */
#pragma once

#include "proto/carpool_types.h"

struct stored;

struct slot {
    struct stored *entry; /* NULL: free */
    uint32_t place;       /* where its entry would rather be, before masking */
    uint32_t ghost;       /* stays put: a key at home here that was lately dropped unread */
};

/* Starts zeroed but for `multiplier`. */
struct store_index {
    struct slot *slots;
    size_t slot_count;
    size_t entry_count;
    uint64_t multiplier; /* odd, and secret, so that nobody can choose keys that crowd together */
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

static inline uint32_t store_index_place(const struct store_index *index, uint64_t hash)
{
    return (uint32_t)(hash * index->multiplier >> 32);
}

/* The slot that holds `hash`, or else the free one that would. Only if there are slots. */
static inline struct slot *store_index_seek(const struct store_index *index, uint64_t hash)
{
    const uint32_t place = store_index_place(index, hash);
    for (size_t at = place;; at++) {
        struct slot *slot = &index->slots[at & (index->slot_count - 1)];
        if (slot->entry == NULL || (slot->place == place && slot->entry->hash == hash)) {
            return slot;
        }
    }
}

static inline struct slot *store_index_home(const struct store_index *index, uint64_t hash)
{
    return &index->slots[store_index_place(index, hash) & (index->slot_count - 1)];
}

/* The entry that store_index_seek would look at first, or NULL. Touches no entry. */
static inline const struct stored *store_index_guess(const struct store_index *index, uint64_t hash)
{
    const uint32_t place = store_index_place(index, hash);
    for (size_t at = place;; at++) {
        const struct slot *slot = &index->slots[at & (index->slot_count - 1)];
        if (slot->entry == NULL || slot->place == place) {
            return slot->entry;
        }
    }
}

/* The memory that the next addition would take on top of what is held; mostly 0. */
size_t store_index_growth_bytes(const struct store_index *index);

/* No entry has its hash yet. */
void store_index_add(struct store_index *index, struct stored *entry);

void store_index_remove(struct store_index *index, struct slot *slot);

/* Leaves it empty and usable. */
void store_index_clear(struct store_index *index);
