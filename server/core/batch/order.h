/* Order per key. One write holds a key from its admission to its answer, and only a holder is
 * queued; later writes to that key wait behind it. */
#pragma once

#include "server/core/call/key_index.h"

/* True: `item` now holds its key. False: it waits behind the holder. For a key that is not exact,
 * `key_hash` is the handler's, and keys that share it are kept in order as if they were one. */
[[nodiscard]] bool order_claim(struct key_index *holders, struct item *item, bool exact_key);

/* Takes `item` out of its key's line. Returns the write that holds the key in its stead, or NULL.
 */
struct item *order_release(struct key_index *holders, struct item *item);

/* The write directly behind `item` if it is waiting, else NULL. */
struct item *order_next_waiting(const struct item *item);
