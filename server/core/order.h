/* Order per key. One write holds a key from its admission to its answer, and only a holder is
 * queued; later writes to that key wait behind it. */
#pragma once

#include "server/core/key_index.h"
#include "server/core/schema.h"

/* True: `item` now holds its key. False: it waits behind the holder. For a key that is not exact,
 * `key_hash` is the handler's, and keys that share it are kept in order as if they were one. */
[[nodiscard]] bool order_claim(struct key_index *holders, struct item *item, bool exact_key);

/* Takes `item` out of its key's line. Returns the write that holds the key in its stead, or NULL.
 */
struct item *order_release(struct key_index *holders, struct item *item);

/* Among the plain upserts that directly follow `holder` with the same fields, gives the key to the
 * highest version, marks the rest as outranked, and returns it. That may be `holder` itself. */
struct item *order_choose_highest(struct key_index *holders, struct item *holder,
                                  const struct schema *schema, int64_t now_us);

/* The write directly behind `item` if that is likely to change the row as `item` leaves it, and is
 * not one for order_choose_highest. Else NULL. */
struct item *order_likely_follower(const struct item *item, const struct schema *schema);

/* The first write behind `holder` if that one is outranked, else NULL. */
struct item *order_first_outranked(const struct item *holder);

/* The holder failed, so those that it outranked run after all. */
void order_clear_outranked(const struct item *holder);
