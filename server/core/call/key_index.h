/* A hash table of items by key. Starts zeroed. */
#pragma once

#include "server/base/hash_table.h"
#include "server/core/call/item.h"

struct key_index {
    struct hash_table table;
};

/* A key to look for. With no cells, the hash alone is the key. */
struct key {
    uint64_t hash;
    const struct cell *cells;
    uint16_t count;
};

uint64_t key_hash(const struct cell *cells, uint16_t count);

void key_index_reserve(struct key_index *index, size_t item_count);

struct item *key_index_find(const struct key_index *index, struct key key);

/* Files `item` under its `key_hash`. */
void key_index_add(struct key_index *index, struct item *item);

void key_index_remove(struct key_index *index, struct item *item);

void key_index_free(struct key_index *index);
