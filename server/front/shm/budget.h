/* The memory that the door holds for all its clients together, outside their segments. Limits for
 * each client are not enough, as there can be thousands. Both structs start zeroed. */
#pragma once

#include "server/front/limits.h"

enum {
    /* With this much in unanswered calls, each client is held to an equal share of it. */
    BUDGET_SHARED_BYTES = 64 << 20,
    /* With this much in all, the budget is spent. */
    BUDGET_BYTES = LIMIT_DOOR_BYTES,
    /* What a client may hold even then, so that small calls go on whatever the others do. */
    BUDGET_ALLOWANCE_BYTES = 32 << 10,
};

/* One client's part. */
struct holding {
    size_t unanswered_bytes; /* its calls, which end by themselves */
    size_t waiting_bytes;    /* unread answers and an unfinished request, which wait for it */
};

struct budget {
    struct holding total;
};

static inline size_t holding_bytes(const struct holding *holding)
{
    return holding->unanswered_bytes + holding->waiting_bytes;
}

static inline bool budget_is_spent(const struct budget *budget)
{
    return holding_bytes(&budget->total) >= BUDGET_BYTES;
}

static inline bool budget_affords(const struct budget *budget, const struct holding *holding,
                                  size_t size_bytes)
{
    return !budget_is_spent(budget) ||
           holding_bytes(holding) + size_bytes <= BUDGET_ALLOWANCE_BYTES;
}

/* False only for a client with a call unanswered, so an answer will come to have it asked again.
 * With the budget spent, half of the allowance leaves the next call room, and so holds a client
 * back where it would otherwise be refused. */
static inline bool budget_takes_more(const struct budget *budget, const struct holding *holding,
                                     size_t client_count)
{
    if (budget_is_spent(budget)) {
        return holding->unanswered_bytes < BUDGET_ALLOWANCE_BYTES / 2;
    }
    return budget->total.unanswered_bytes < BUDGET_SHARED_BYTES ||
           holding->unanswered_bytes < BUDGET_SHARED_BYTES / client_count;
}

static inline void budget_begin_call(struct budget *budget, struct holding *holding,
                                     size_t size_bytes)
{
    budget->total.unanswered_bytes += size_bytes;
    holding->unanswered_bytes += size_bytes;
}

static inline void budget_end_call(struct budget *budget, struct holding *holding,
                                   size_t size_bytes)
{
    budget->total.unanswered_bytes -= size_bytes;
    holding->unanswered_bytes -= size_bytes;
}

static inline void budget_set_waiting(struct budget *budget, struct holding *holding,
                                      size_t size_bytes)
{
    budget->total.waiting_bytes += size_bytes - holding->waiting_bytes;
    holding->waiting_bytes = size_bytes;
}
