/* A hash table of pointers with linear probing, for the hot paths on which uthash is too slow.
 * Its owner compares the keys, supplies the memory, and sees that a slot is always free. */
#pragma once

#include "proto/carpool_types.h"

struct hash_slot {
    void *entry;   /* NULL if the slot is free */
    uint32_t hash; /* kept here, so that a search touches few entries but the right one */
    uint32_t note; /* the owner's; it stays in the slot when entries move */
};

/* Starts zeroed. */
struct hash_table {
    struct hash_slot *slots;
    size_t slot_count; /* a power of two */
    size_t entry_count;
};

/* Where the search for `hash` starts. Only if there are slots. */
static inline struct hash_slot *hash_table_home(const struct hash_table *table, size_t hash)
{
    return &table->slots[hash & (table->slot_count - 1)];
}

/* The first slot whose entry has this hash and matches `key`, or else the free slot that ends the
 * search. Always inlined, so that `matches` is too. */
[[gnu::always_inline]] static inline struct hash_slot *
hash_table_seek(const struct hash_table *table, uint32_t hash,
                bool (*matches)(const void *entry, const void *key), const void *key)
{
    for (size_t at = hash;; at++) {
        struct hash_slot *slot = hash_table_home(table, at);
        if (slot->entry == NULL || (slot->hash == hash && matches(slot->entry, key))) {
            return slot;
        }
    }
}

void hash_table_add(struct hash_table *table, void *entry, uint32_t hash);

void hash_table_remove(struct hash_table *table, struct hash_slot *slot);

/* Moves the entries into `slots`, which are zeroed. The old slots are the owner's to free. */
void hash_table_move(struct hash_table *table, struct hash_slot *slots, size_t slot_count);
