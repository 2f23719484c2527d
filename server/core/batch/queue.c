#include "server/core/batch/queue.h"

#include <stdlib.h>
#include <uthash.h>

#include "server/base/memory.h"

enum {
    READY = 0, /* as a due time */
};

struct partition {
    UT_hash_handle hh;
    struct queue *queue;
    struct list link; /* among the ready or the delayed */
    struct list items;
    uint32_t item_count;
    int64_t oldest_us; /* when the longest-waiting item arrived */
    int64_t due_us;
    size_t id_size;
    char id[];
};

static struct partition *partition_of(struct list *link)
{
    return CONTAINER_OF(link, struct partition, link);
}

static struct carpool_text id_of(const struct partition *partition)
{
    return (struct carpool_text){partition->id, partition->id_size};
}

void queue_init(struct queue *queue, struct partitioning *partitioning, bool has_delays,
                uint32_t batch_size)
{
    *queue = (struct queue){
        .partitioning = partitioning,
        .has_delays = has_delays,
        .batch_size = batch_size,
    };
    list_init(&queue->ready);
    list_init(&queue->delayed);
}

static void make_ready(struct queue *queue, struct partition *partition)
{
    list_remove(&partition->link);
    list_append(&queue->ready, &partition->link);
    partition->due_us = READY;
}

static void schedule(struct queue *queue, struct partition *partition)
{
    const int64_t delay_us =
        queue->has_delays ? partitioning_delay_us(queue->partitioning, id_of(partition)) : 0;
    if (delay_us == 0 || partition->item_count >= queue->batch_size) {
        make_ready(queue, partition);
        return;
    }
    list_remove(&partition->link);
    partition->due_us = partition->oldest_us + delay_us;
    /* Most partitions share one delay, so the place is at or near the end. */
    struct list *place = queue->delayed.previous;
    while (place != &queue->delayed && partition_of(place)->due_us > partition->due_us) {
        place = place->previous;
    }
    list_insert_after(place, &partition->link);
}

static struct partition *create_partition(struct queue *queue, struct carpool_text id)
{
    struct partition *partition = memory_new(1, sizeof *partition + id.size);
    partition->queue = queue;
    list_init(&partition->link);
    list_init(&partition->items);
    partition->oldest_us = INT64_MAX;
    partition->due_us = INT64_MAX;
    partition->id_size = id.size;
    memcpy(partition->id, id.data, id.size);
    HASH_ADD_KEYPTR(hh, queue->by_id, partition->id, id.size, partition);
    return partition;
}

static struct partition *partition_for(struct queue *queue, const struct item *item)
{
    const struct carpool_text id =
        queue->partitioning != NULL ? partitioning_id(queue->partitioning, item) : text_of("");
    if (queue->last_used == NULL || !text_equal(id_of(queue->last_used), id)) {
        HASH_FIND(hh, queue->by_id, id.data, id.size, queue->last_used);
    }
    if (queue->last_used == NULL) {
        queue->last_used = create_partition(queue, id);
    }
    return queue->last_used;
}

static void destroy_partition(struct queue *queue, struct partition *partition)
{
    if (queue->last_used == partition) {
        queue->last_used = NULL;
    }
    list_remove(&partition->link);
    HASH_DEL(queue->by_id, partition);
    free(partition);
}

static void count_in(struct queue *queue, struct partition *partition, struct item *item)
{
    item->state = ITEM_QUEUED;
    item->partition = partition;
    partition->item_count++;
    if (partition->due_us == READY) {
        return;
    }
    if (item->call->arrived_us < partition->oldest_us) {
        partition->oldest_us = item->call->arrived_us;
        schedule(queue, partition);
    } else if (partition->item_count >= queue->batch_size) {
        make_ready(queue, partition);
    }
}

void queue_add(struct queue *queue, struct item *item)
{
    struct partition *partition = partition_for(queue, item);
    list_append(&partition->items, &item->link);
    count_in(queue, partition, item);
}

void queue_put_back(struct queue *queue, struct list *items)
{
    while (!list_is_empty(items)) {
        struct item *item = item_of(items->previous);
        struct partition *partition = partition_for(queue, item);
        list_remove(&item->link);
        list_insert_after(&partition->items, &item->link);
        count_in(queue, partition, item);
        /* They have had their wait. */
        if (partition->due_us != READY) {
            make_ready(queue, partition);
        }
    }
}

void queue_remove(struct item *item)
{
    list_remove(&item->link);
    if (--item->partition->item_count == 0) {
        destroy_partition(item->partition->queue, item->partition);
    }
}

bool queue_is_empty(const struct queue *queue)
{
    return queue->by_id == NULL;
}

int64_t queue_next_due_us(const struct queue *queue)
{
    return list_is_empty(&queue->delayed) ? INT64_MAX : partition_of(queue->delayed.next)->due_us;
}

bool queue_has_ready(struct queue *queue, int64_t now_us)
{
    while (queue_next_due_us(queue) <= now_us) {
        make_ready(queue, partition_of(queue->delayed.next));
    }
    return !list_is_empty(&queue->ready);
}

bool queue_has_full(const struct queue *queue)
{
    return !list_is_empty(&queue->ready) &&
           partition_of(queue->ready.next)->item_count >= queue->batch_size;
}

void queue_hurry(struct queue *queue)
{
    if (list_is_empty(&queue->ready) && !list_is_empty(&queue->delayed)) {
        make_ready(queue, partition_of(queue->delayed.next));
    }
}

void queue_take(struct queue *queue, uint32_t most_items, size_t most_bytes, struct list *items)
{
    struct partition *partition = partition_of(queue->ready.next);
    uint32_t count = 0;
    size_t bytes = 0;
    do {
        struct item *item = item_of(partition->items.next);
        list_remove(&item->link);
        list_append(items, &item->link);
        item->state = ITEM_BOARDING;
        bytes += item->source_size;
        count++;
    } while (count < partition->item_count && count < most_items && bytes < most_bytes);

    partition->item_count -= count;
    if (partition->item_count == 0) {
        destroy_partition(queue, partition);
    } else if (count < queue->batch_size) {
        make_ready(queue, partition);
    } else {
        partition->oldest_us = item_of(partition->items.next)->call->arrived_us;
        schedule(queue, partition);
    }
}

void queue_reschedule(struct queue *queue)
{
    struct list delayed;
    list_init(&delayed);
    list_splice(&delayed, &queue->delayed);
    LIST_EACH (link, &delayed) {
        schedule(queue, partition_of(link));
    }
}
