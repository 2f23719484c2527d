/* What the door holds for all its callers together: requests that wait, calls with the engine and
 * answers not yet sent. The more it is, the less each caller may add. The door's thread only. */
#pragma once

#include "proto/grpc/link.h"
#include "proto/record/kinds.h"
#include "server/front/limits.h"

enum {
    /* Past this, streams are read only as fast as they are answered. */
    BUDGET_TIGHT_BYTES = LIMIT_DOOR_BYTES / 2,
    /* Past this, only callers that hold next to nothing are served. */
    BUDGET_FULL_BYTES = LIMIT_DOOR_BYTES,
    /* Past this, nothing new is taken, and large answers to writes are dropped. */
    BUDGET_SPENT_BYTES = LIMIT_DOOR_BYTES * 2,
    /* About what gRPC itself keeps for an open call. */
    BUDGET_CALL_BYTES = 16 << 10,
};

struct budget {
    size_t held_bytes;
    struct list writes; /* in flight, oldest first */
};

/* A write that its caller has yet to take. Embed it. */
struct budget_write {
    struct list link;
    grpc_call *rpc;
    int64_t started_us;
};

/* Changes one holder's part, `*own_bytes`, to `size_bytes`. */
static inline void budget_set(struct budget *budget, size_t *own_bytes, size_t size_bytes)
{
    budget->held_bytes += size_bytes - *own_bytes;
    *own_bytes = size_bytes;
}

static inline bool budget_is_tight(const struct budget *budget)
{
    return budget->held_bytes > BUDGET_TIGHT_BYTES;
}

static inline bool budget_is_spent(const struct budget *budget)
{
    return budget->held_bytes > BUDGET_SPENT_BYTES;
}

/* Whether a holder of `own_bytes` may add `size_bytes`. Up to `share_bytes` it may even when the
 * budget is full, so that the greedy do not stop the rest. */
static inline bool budget_admits(const struct budget *budget, size_t size_bytes, size_t own_bytes,
                                 size_t share_bytes)
{
    return budget->held_bytes + size_bytes <= BUDGET_FULL_BYTES ||
           (own_bytes + size_bytes <= share_bytes && !budget_is_spent(budget));
}

/* Whether the answer to such a call may be replaced by a refusal: it has changed nothing. */
static inline bool budget_may_refuse_answer(enum carpool_kind kind)
{
    return kind_effect(kind) == EFFECT_NONE;
}

/* What is said to a call for which there is no room. It is logged too. */
struct carpool_outcome budget_refusal(void);

void budget_start_write(struct budget *budget, struct budget_write *write, grpc_call *rpc,
                        int64_t now_us);

void budget_end_write(struct budget_write *write);

/* Ends a call at once, and so frees what waits for its caller. */
void budget_drop_reader(grpc_call *rpc);

/* Each turn: while room is short, drops the callers that have long stopped reading. */
void budget_drop_stalled_readers(struct budget *budget, int64_t now_us);
