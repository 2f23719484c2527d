/* What the catalog says about the tables that a feed follows. A function here that fails leaves the
 * reason in its link. */
#pragma once

#include "server/backend/feed/link.h"
#include "server/backend/feed/problems.h"

/* Checks the server's settings, and the role if `refusal` says why it could not replicate. */
[[nodiscard]] bool inspect_server(struct feed_link *link, const struct watch *watch,
                                  const char *refusal, struct feed_problems *problems);

/* Sets what the catalog says in `watch`, but for its digest. */
[[nodiscard]] bool inspect_tables(struct feed_link *link, struct watch *watch,
                                  struct feed_problems *problems);

/* Once for each link, before inspect_refresh. */
[[nodiscard]] bool inspect_prepare(struct feed_link *link);

/* The feed says nothing of DDL, so this looks for it, cheaply. Where a watch's tables have changed,
 * it inspects them again and posts that. Also gives how far the log has been written, and
 * fails if the feed could by then have passed for a synchronous standby. */
[[nodiscard]] bool inspect_refresh(struct feed_link *link, struct mailbox *mailbox,
                                   uint64_t *position);
