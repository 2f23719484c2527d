/* Answers that wait, in order, for room in a client's ring. Starts zeroed, and holds no memory
 * while it is empty. */
#pragma once

#include "shm/ring.h"

struct backlog {
    struct buffer records; /* each after its size */
    size_t sent_bytes;     /* how much of `records` has left */
};

static inline size_t backlog_size_bytes(const struct backlog *backlog)
{
    return backlog->records.size - backlog->sent_bytes;
}

/* Writes `record` to the ring if nothing waits before it and it fits. Else false: it keeps a copy.
 */
bool backlog_send(struct backlog *backlog, struct ring_writer *ring, struct carpool_text record);

/* Writes as much as now fits. */
void backlog_resume(struct backlog *backlog, struct ring_writer *ring);

void backlog_free(struct backlog *backlog);
