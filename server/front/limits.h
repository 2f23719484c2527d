/* The bounds on memory that the doors have in common. How a door keeps to them depends on its wire:
 * a ring or a stream is left unread, and a lone request is refused. */
#pragma once

#include "server/core/call/call.h"

enum {
    /* At any of these three, no more is read from that ring or stream. */
    LIMIT_UNANSWERED_ITEMS = 16384,
    LIMIT_UNANSWERED_BYTES = 32 << 20,
    LIMIT_UNSENT_BYTES = 4 << 20,
    /* For all of one door's callers together. Past it, only those that hold little are served. */
    LIMIT_DOOR_BYTES = 256 << 20,
    /* How long a caller may leave its answers unread while the door is short of memory. */
    LIMIT_STALLED_US = 5 * 1000 * 1000,
};

/* What a call counts towards LIMIT_UNANSWERED_ITEMS. One without items still costs something. */
static inline size_t limit_weight_of(const struct call *call)
{
    return call->request.item_count > 0 ? call->request.item_count : 1;
}
