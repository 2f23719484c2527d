/* Finds the slot of each row of an input, in order. An input continues an import if it has all the
 * written rows, in their order, and between them no more rows than were not written there. Nothing
 * looser is safe: a new file whose lines are much alike would pass for the old one with additions.
 */
#pragma once

#include "client/cli/import/manifest.h"

/* A row at an unwritten slot that equals the next written row may be either. So each is tried. */
enum matcher_guess {
    MATCHER_MENDED,  /* it stands in for the unwritten row */
    MATCHER_REMOVED, /* it is the written one, and the unwritten row is gone */
};

/* Starts zeroed but for the first three. */
struct matcher {
    const struct manifest *manifest;
    enum matcher_guess guess;
    bool trusts_places; /* a written slot with no digest holds whatever row comes at its place */

    uint64_t next_slot;
    uint64_t next_written; /* no slot is written from `next_slot` up to this one */
    bool drops_claims;     /* some unwritten row has been replaced or removed */
};

/* False if the row is not the written one that must come next. */
[[nodiscard]] bool matcher_take(struct matcher *matcher, uint64_t digest, uint64_t *slot);

/* Whether every written row has come. */
bool matcher_is_complete(const struct matcher *matcher);

/* Notes that no more rows are at hand, so that the claims on all later slots count as dropped. */
void matcher_end(struct matcher *matcher);
