/* Core's side of a batch. The handler sees only its first member. */
#pragma once

#include "server/core/batch/pipeline.h"

enum batch_role {
    ROLE_WHOLE, /* as the queue gave it */
    ROLE_PIECE, /* of one that failed */
    ROLE_ASIDE, /* one write that has met a lock; it takes none of the lane's slots */
    ROLE_CHECK, /* of the schema, with no units */
};

enum batch_state {
    BATCH_HELD,      /* core is forming it, or deciding what follows */
    BATCH_IN_FLIGHT, /* the handler has it */
    BATCH_RETRYING,  /* it waits for a slot, ahead of the queue */
    BATCH_ENDED,
};

struct lane_batch {
    struct batch batch;
    struct lane *lane;
    enum batch_role role; /* changes only while it is held */

    /* batch_move alone changes these. */
    enum batch_state state;
    struct list link; /* among its lane's retries */

    struct list units;      /* those of its entries, and those that share one */
    struct list suspects;   /* more of a failed batch, waiting to see how this piece does */
    struct key_index index; /* of a read batch's entries */
};

static inline struct lane_batch *lane_batch_of(const struct batch *batch)
{
    return CONTAINER_OF(batch, struct lane_batch, batch);
}

/* batch.c */

/* Held, and empty. */
struct lane_batch *batch_new(struct lane *lane, enum batch_role role);

/* Keeps the lane's list of retries and its counts. An ended batch is freed, and must have no units.
 */
void batch_move(struct lane_batch *batch, enum batch_state state);

/* For a unit of a batch that is about to leave: gives each of its items the next entry. */
void batch_add_entries(struct lane_batch *batch, struct unit *unit);

/* Likewise for one that gets its answer from the entry at `position`. */
void batch_share_entry(struct lane_batch *batch, struct unit *unit, uint32_t position);

/* results.c */

/* Gives each item the status and the rows of its entry. */
void results_share_out(struct lane_batch *batch);

/* verdict.c */

/* Moves on from a batch that has no units left: to its suspects, if it has any. */
void verdict_move_on(struct lane_batch *batch);
