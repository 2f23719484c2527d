/* One replication connection with its temporary slot. It posts the changes in the stream, and marks
 * that say until when each cache may be trusted. */
#pragma once

#include "server/backend/feed/watch.h"

/* Blocks until the feed breaks or is told to stop, and posts its loss. Returns the reason, which
 * the caller frees. */
[[nodiscard]] char *replication_run(struct mailbox *mailbox);
