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
    struct list units;
    uint32_t item_count;
    int64_t oldest_us; /* when the longest-waiting unit arrived */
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
    list_init(&partition->units);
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

void queue_add(struct queue *queue, struct unit *unit, bool is_back)
{
    struct partition *partition = partition_for(queue, unit->items);
    list_insert_after(is_back ? &partition->units : partition->units.previous, &unit->link);
    unit->partition = partition;
    partition->item_count += unit->count;
    if (partition->due_us == READY) {
        return;
    }
    if (is_back || partition->item_count >= queue->batch_size) {
        make_ready(queue, partition);
    } else if (unit_call(unit)->arrived_us < partition->oldest_us) {
        partition->oldest_us = unit_call(unit)->arrived_us;
        schedule(queue, partition);
    }
}

void queue_remove(struct unit *unit)
{
    struct partition *partition = unit->partition;
    list_remove(&unit->link);
    partition->item_count -= unit->count;
    if (partition->item_count == 0) {
        destroy_partition(partition->queue, partition);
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

/* A write that has waited for its key may be older than those ahead of it. */
static int64_t oldest_arrival_us(struct partition *partition)
{
    int64_t oldest_us = INT64_MAX;
    LIST_EACH (link, &partition->units) {
        const int64_t arrived_us = unit_call(unit_of(link))->arrived_us;
        oldest_us = arrived_us < oldest_us ? arrived_us : oldest_us;
    }
    return oldest_us;
}

void queue_take(struct queue *queue, uint32_t most_items, size_t most_bytes, struct list *units)
{
    struct partition *partition = partition_of(queue->ready.next);
    const uint32_t queued_count = partition->item_count;
    uint32_t count = 0;
    size_t bytes = 0;
    do {
        struct unit *unit = unit_of(partition->units.next);
        count += unit->count;
        bytes += unit->size_bytes;
        unit_move(unit, UNIT_BATCHED, units->previous);
        if (count == queued_count) {
            return; /* the partition has gone with its last unit */
        }
    } while (count < most_items && bytes < most_bytes);

    if (count < queue->batch_size || partition->item_count >= queue->batch_size) {
        make_ready(queue, partition);
    } else {
        partition->oldest_us = oldest_arrival_us(partition);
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
