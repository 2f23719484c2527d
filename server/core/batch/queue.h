/* Units that wait for a batch, by partition. A partition is ready when its delay has passed or it
 * can fill a batch; ready ones take turns. One that holds no unit does not exist. */
#pragma once

#include "server/core/batch/partitioning.h"
#include "server/core/batch/unit.h"

struct queue {
    struct partitioning *partitioning; /* NULL: one partition */
    bool has_delays;
    uint32_t batch_size;
    struct partition *by_id;
    struct partition *last_used;
    struct list ready;   /* in turn order */
    struct list delayed; /* soonest first */
};

void queue_init(struct queue *queue, struct partitioning *partitioning, bool has_delays,
                uint32_t batch_size);

/* These two are for unit_move. One that `is_back` has had its wait, and goes first. */
void queue_add(struct queue *queue, struct unit *unit, bool is_back);
void queue_remove(struct unit *unit);

bool queue_is_empty(const struct queue *queue);

bool queue_has_ready(struct queue *queue, int64_t now_us);

/* Whether the partition whose turn it is can fill a batch. */
bool queue_has_full(const struct queue *queue);

/* Ends the delay of the partition that is due soonest, unless another is ready. */
void queue_hurry(struct queue *queue);

/* Only if one is ready. Moves the first units of the partition whose turn it is to the end of
 * `units`: at least one, and then until a limit is reached. */
void queue_take(struct queue *queue, uint32_t most_items, size_t most_bytes, struct list *units);

/* When the next delayed partition becomes ready, or INT64_MAX. */
int64_t queue_next_due_us(const struct queue *queue);

/* After a change to `has_delays` or to a delay. */
void queue_reschedule(struct queue *queue);
