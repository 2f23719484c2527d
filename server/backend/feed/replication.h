/* One life of the feed: a slot of its own, its stream, and the marks that vouch for the caches. */
#pragma once

#include "server/backend/feed/watch.h"

/* Blocks until the feed breaks or is told to stop, and posts its loss. Returns the reason, which
 * the caller frees. */
[[nodiscard]] char *replication_run(struct mailbox *mailbox);
