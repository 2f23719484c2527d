/* What the catalog says about the tables that a feed follows. A function here that fails leaves the
 * reason in its line. */
#pragma once

#include "server/backend/feed/findings.h"
#include "server/backend/feed/line.h"

/* Checks the server's settings, and the role if `refusal` says why it could not replicate. */
[[nodiscard]] bool survey_server(struct line *line, const struct watch *watch, const char *refusal,
                                 struct findings *findings);

/* Sets what the catalog says in `watch`, but for its digest. */
[[nodiscard]] bool survey_tables(struct line *line, struct watch *watch, struct findings *findings);

/* Once for each line, before survey_refresh. */
[[nodiscard]] bool survey_prepare(struct line *line);

/* The feed says nothing of DDL, so this looks for it, cheaply. Where a watch's tables have changed,
 * it surveys them again and posts that. Also gives how far the log has been written, and
 * fails if the feed could by then have passed for a synchronous standby. */
[[nodiscard]] bool survey_refresh(struct line *line, struct board *board, uint64_t *position);
