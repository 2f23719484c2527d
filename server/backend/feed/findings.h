/* What stands in a feed's way, and the message that says so. */
#pragma once

#include "server/backend/feed/watch.h"

/* Starts zeroed. */
struct findings {
    const struct watch *first; /* that has anything in its way */
    struct buffer sql;         /* that would clear it, in an order that is safe at every step */
    char *obstacle;            /* the first that no such SQL clears */
    bool needs_restart;
    /* Not in the way: what would let the last watch surveyed evict by key, if anything safely can.
     */
    struct buffer old_key_sql;
};

/* A watch under survey. */
struct surveyor {
    const struct watch *watch;
    struct findings *findings;
    bool has_found;
};

enum finding {
    FIX,      /* a statement; one that is there already is not repeated */
    OBSTACLE, /* a cause and its remedy, in words */
};

[[gnu::format(printf, 3, 4)]] void findings_add(struct surveyor *surveyor, enum finding finding,
                                                const char *format, ...);

/* NULL if nothing was found. The caller frees it. */
char *findings_explain(struct findings *findings);

void findings_free(struct findings *findings);
