/* Values by key, within a fixed number of bytes.
 *
 * Eviction is S3-FIFO. A new entry goes on probation, which has a tenth of the room, and moves to
 * the main queue only if it is read again, or comes back soon after it was dropped. So a scan of
 * cold keys passes through probation alone. Both queues are logs of whole pages that are freed from
 * the old end, so no mix of sizes can fragment them: what is counted is what is resident. */
#pragma once

#include "proto/base/list.h"
#include "server/base/hash_table.h"

/* Of two keys with one hash the store holds only one, so the hash is enough to remove either. */
struct store_key {
    uint64_t hash;
    struct carpool_text bytes;
};

struct store_queue {
    struct list segments; /* oldest first */
    size_t resident_bytes;
};

struct store {
    size_t max_size_bytes;
    /* A slot's `note` is what S3-FIFO calls a ghost: the hash of the last entry with its home
     * there that was evicted. */
    struct hash_table index;
    uint64_t multiplier; /* odd, and secret, so that nobody can choose keys that crowd together */
    struct store_queue probation;
    struct store_queue main;
    size_t entry_bytes; /* of the entries that are not gone */
    uint64_t dropped;   /* entries, for whatever reason */
};

void store_init(struct store *store, size_t max_size_bytes, uint64_t seed);

/* Also frees all that it holds. */
void store_clear(struct store *store);

/* The value, valid until the next change; or no text. */
struct carpool_text store_get(struct store *store, struct store_key key, int64_t now_us);

/* A store_get mostly waits for memory: for the index, then for the entry. To overlap those waits
 * with other work, call these first, in this order and a little apart. */
void store_prefetch_slot(const struct store *store, uint64_t hash);
void store_prefetch_entry(const struct store *store, uint64_t hash);

/* Whether an entry of this size is small enough to be kept. */
bool store_takes(const struct store *store, size_t key_and_value_bytes);

/* Does nothing if there is a live entry with that hash: it may be the newer one. */
void store_put(struct store *store, struct store_key key, struct carpool_text value, int64_t now_us,
               int64_t expires_us);

void store_remove(struct store *store, uint64_t hash);

size_t store_resident_bytes(const struct store *store);
