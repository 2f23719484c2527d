/* Why a cache cannot follow the feed, and the message that says so. */
#pragma once

#include "server/backend/feed/watch.h"

/* Starts zeroed. */
struct feed_problems {
    const struct watch *first; /* that has a problem */
    struct buffer sql;         /* that would fix them, in an order that is safe at every step */
    char *obstacle;            /* the first problem that no SQL fixes */
    bool needs_restart;
    /* Only advice: what would safely let the last watch inspected evict by key. */
    struct buffer old_key_sql;
};

/* A watch under inspection. */
struct inspection {
    const struct watch *watch;
    struct feed_problems *problems;
    bool has_found;
};

enum problem_kind {
    FIX,      /* a statement; one that is there already is not repeated */
    OBSTACLE, /* a cause and its remedy, in words */
};

[[gnu::format(printf, 3, 4)]] void problems_add(struct inspection *inspection,
                                                enum problem_kind kind, const char *format, ...);

/* NULL if nothing was found. The caller frees it. */
char *problems_explain(struct feed_problems *problems);

void problems_free(struct feed_problems *problems);
