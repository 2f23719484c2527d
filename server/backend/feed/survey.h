/* What the catalog says about the tables that a feed follows. A function here that fails leaves the
 * reason in its line. */
#pragma once

#include "server/backend/feed/line.h"
#include "server/backend/feed/watch.h"

/* The tables whose rows `root` shows (`below`), and those that show its rows (`above`). */
#define SURVEY_FAMILY(root)                                                           \
    "WITH RECURSIVE"                                                                  \
    " below(oid) AS (SELECT " root "::oid"                                            \
    "   UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid)," \
    " above(oid) AS (SELECT " root "::oid"                                            \
    "   UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = above.oid)," \
    " family(oid) AS (TABLE below UNION TABLE above) "

/* What stands in a feed's way. Starts zeroed. */
struct findings {
    const struct watch *first; /* that has anything in its way */
    struct buffer sql;         /* that would clear it */
    char *obstacle;            /* the first that no such SQL clears */
    bool needs_restart;
};

/* NULL if nothing was found. The caller frees it. */
char *findings_explain(struct findings *findings);
void findings_free(struct findings *findings);

/* Checks the server's settings, and the role if `refusal` says why it could not replicate. */
[[nodiscard]] bool survey_server(struct line *line, const struct watch *watch, const char *refusal,
                                 struct findings *findings);

/* Sets what the catalog says in `watch`, but for its digest. */
[[nodiscard]] bool survey_tables(struct line *line, struct watch *watch, struct findings *findings);

/* Once for each line, before survey_refresh. */
[[nodiscard]] bool survey_prepare(struct line *line);

/* The feed says nothing of DDL, so this looks for it, cheaply. Where a watch's tables have changed,
 * it surveys them again and posts that. Also gives how far the log has been written. */
[[nodiscard]] bool survey_refresh(struct line *line, struct board *board, uint64_t *position);
