#include "server/front/shm/backlog.h"

#include "proto/record/wire.h"
#include "server/base/memory.h"

bool backlog_send(struct backlog *backlog, struct ring_writer *ring, struct carpool_text record)
{
    if (backlog_size_bytes(backlog) == 0 && ring_write(ring, record)) {
        return true;
    }
    wire_put_text(&backlog->records, record);
    memory_require(!backlog->records.failed);
    return false;
}

/* Moves what waits only once more than that has left, so the cost stays linear. */
static void reclaim(struct backlog *backlog)
{
    const size_t size = backlog_size_bytes(backlog);
    if (size == 0) {
        backlog_free(backlog);
    } else if (backlog->sent_bytes > size) {
        memcpy(backlog->records.data, backlog->records.data + backlog->sent_bytes, size);
        backlog->records.size = size;
        backlog->sent_bytes = 0;
    }
}

void backlog_resume(struct backlog *backlog, struct ring_writer *ring)
{
    if (backlog_size_bytes(backlog) == 0) {
        return;
    }
    struct carpool_text rest = {backlog->records.data + backlog->sent_bytes,
                                backlog_size_bytes(backlog)};
    struct carpool_text record;
    while (wire_take_text(&rest, &record) && ring_write(ring, record)) {
        backlog->sent_bytes = backlog->records.size - rest.size;
    }
    reclaim(backlog);
}

void backlog_free(struct backlog *backlog)
{
    buffer_free(&backlog->records);
    backlog->sent_bytes = 0;
}
