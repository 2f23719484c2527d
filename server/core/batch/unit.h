/* The unit of work: items of one call that succeed or fail together. A read or a plain write is a
 * unit of one. Queues, keys, batches and deadlines all deal in units.
 *
 *   NEW ──► WAITING ◄──► QUEUED ◄──► BATCHED ◄──► IN_FLIGHT
 *    │         ▲           ▲          ▲   ▲
 *    └─────────┼───────────┘          │   └──► ASIDE
 *              └──────────────────────┘
 *
 * A read is queued at once. A follower goes from WAITING straight into a batch, and back if that
 * fails. Every state but NEW leads to DONE. */
#pragma once

#include "server/core/call/item.h"

enum [[gnu::packed]] unit_state{
    UNIT_NEW,       UNIT_WAITING, /* for an earlier write to one of its keys, or in its list */
    UNIT_QUEUED,                  /* in a partition of its lane */
    UNIT_BATCHED,                 /* in a batch that the handler does not have just now */
    UNIT_IN_FLIGHT,               /* in a batch that it has */
    UNIT_ASIDE,                   /* it met a lock, and waits for its turn to try again alone */
    UNIT_DONE,
};

/* One item's place in the line for its key. order.c keeps it. */
struct key_hold {
    struct list line; /* a ring with no head, in the order of arrival */
    struct unit *unit;
    bool is_first;
};

/* It lives in its call's memory. */
struct unit {
    struct item *items;
    uint32_t count;
    uint32_t size_bytes; /* of its items as they were sent */
    struct lane *lane;

    /* unit_move alone changes these. */
    enum unit_state state;
    struct list link; /* in the list that its state says */

    uint32_t position;     /* while in flight: of its first entry */
    uint32_t awaited_keys; /* that an earlier write still has */
    union {
        struct partition *partition; /* while queued */
        int64_t version;             /* while an upsert shares its entry */
        struct unit *next_reader;    /* while answers are shared out: another read of its entry */
    };
    struct key_hold holds[]; /* for a write, one for each item */
};

static inline struct unit *unit_of(struct list *link)
{
    return CONTAINER_OF(link, struct unit, link);
}

static inline struct call *unit_call(const struct unit *unit)
{
    return unit->items->call;
}

/* For `count` admitted items in a row. */
struct unit *unit_new(struct lane *lane, struct item *items, uint32_t count);

/* Takes the unit from where it is, and puts it where `state` says. For BATCHED that is after
 * `place` in a batch's list, or with NULL where it already is in that list. A unit that comes back
 * from a batch to the queue goes ahead of the others. */
void unit_move(struct unit *unit, enum unit_state state, struct list *place);

/* Puts all units of a batch's list back at the head of the queue, in their order. */
void units_put_back(struct list *units);
