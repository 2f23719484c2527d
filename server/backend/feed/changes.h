/* From pgoutput's messages to the keys that caches must forget.
 *
 * A transaction is decoded once its commit is in the log, which can be long before queries see it,
 * as when it waits for a standby. A key forgotten that early would be filled with the old row
 * again. So changes wait here until a snapshot shows them; until then the old row is the truth. */
#pragma once

#include "server/backend/feed/pgoutput.h"
#include "server/backend/feed/watch.h"

struct relation;

/* Starts zeroed but for `mailbox`. */
struct changes {
    struct mailbox *mailbox;
    struct relation *relations;
    uint32_t xid; /* being decoded */
    struct buffer waiting;
};

void changes_free(struct changes *changes);

void changes_take(struct changes *changes, const struct pgoutput_message *message);

size_t changes_waiting_count(const struct changes *changes);

/* Posts those that `snapshot` shows. It is the text of pg_current_snapshot(). */
void changes_release(struct changes *changes, const char *snapshot);
