/* Items that wait for a batch, by partition. A partition is ready when its delay has passed or it
 * can fill a batch; ready ones take turns. One that holds no item does not exist. */
#pragma once

#include "server/core/batch/partitioning.h"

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

void queue_add(struct queue *queue, struct item *item);

/* Puts `items` back ahead of their partition, keeping their order, and empties the list. */
void queue_put_back(struct queue *queue, struct list *items);

void queue_remove(struct item *item);

bool queue_is_empty(const struct queue *queue);

bool queue_has_ready(struct queue *queue, int64_t now_us);

/* Whether the partition whose turn it is can fill a batch. */
bool queue_has_full(const struct queue *queue);

/* Ends the delay of the partition that is due soonest, unless another is ready. */
void queue_hurry(struct queue *queue);

/* Only if one is ready. Moves the first items of the partition whose turn it is to `items`: at
 * least one, and no more than fit the limits. */
void queue_take(struct queue *queue, uint32_t most_items, size_t most_bytes, struct list *items);

/* When the next delayed partition becomes ready, or INT64_MAX. */
int64_t queue_next_due_us(const struct queue *queue);

/* After a change to `has_delays` or to a delay. */
void queue_reschedule(struct queue *queue);
