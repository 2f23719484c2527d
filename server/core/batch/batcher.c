/* Forms batches and hands them to the handler. A batch leaves as soon as there is a slot. */
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/batch/followers.h"
#include "server/core/batch/pipeline.h"

enum {
    /* Of the items, and of the answers that the last batch leads us to expect. */
    MOST_BATCH_BYTES = 4 << 20,
    /* From this many items on, a second statement costs less than it gains. */
    SMALLEST_CROWD = 128,
    /* A far database gets a slot more for each such part of the way there and back, and so is sent
     * about as many batches a second as a near one. */
    ROUND_TRIP_PER_SLOT_US = 250,

    /* Longer than another replica's batch holds its rows, and short enough for the batch-mates. */
    USUAL_LOCK_WAIT_US = 100 * 1000,
    BRIEF_LOCK_WAIT_US = 2 * 1000,
    /* Shared out among the items set aside, so that each gets its next turn about this soon. */
    ASIDE_ROUND_US = 200 * 1000,
};

static struct batch *batch_new(struct lane *lane, enum batch_kind kind)
{
    struct batch *batch = memory_new(1, sizeof *batch);
    batch->kind = kind;
    batch->lane = lane;
    list_init(&batch->link);
    list_init(&batch->items);
    list_init(&batch->suspects);
    return batch;
}

void batch_free(struct batch *batch)
{
    list_remove(&batch->link);
    key_index_free(&batch->index);
    buffer_free(&batch->rows);
    free(batch->entries);
    free(batch);
}

/* Answers the items that are no longer to run, and returns how many are left. */
static uint32_t weed(struct batch *batch)
{
    struct pipeline *pipeline = batch->lane->pipeline;
    const int64_t now_us = pipeline->core->now_us;
    uint32_t count = 0;
    LIST_EACH (link, &batch->items) {
        struct item *item = item_of(link);
        if (call_is_over(item->call, now_us)) {
            item_expire(item);
        } else if (admission_refresh(pipeline, item)) {
            count++;
        }
    }
    return count;
}

void batch_share_seat(struct batch *batch, struct item *item, uint32_t position)
{
    item->state = ITEM_IN_FLIGHT;
    item->position = position;
    if (batch->kind != BATCH_IDENTIFY) {
        histogram_add(&batch->lane->counters->queue_wait_us,
                      (uint64_t)(batch->lane->pipeline->core->now_us - item->call->arrived_us));
    }
}

struct entry *batch_seat(struct batch *batch, struct item *item)
{
    const bool may_miss = batch->kind == BATCH_READ && !batch->lane->pipeline->schema->many;
    struct entry *entry = &batch->entries[batch->count];
    *entry = (struct entry){.item = item, .status = may_miss ? CARPOOL_NOT_FOUND : CARPOOL_OK};
    batch_share_seat(batch, item, batch->count++);
    return entry;
}

static void seat_or_share(struct batch *batch, struct item *item)
{
    const struct item *twin =
        key_index_find(&batch->index, (struct key){item->key_hash, item->cells, item->key_count});
    if (twin != NULL) {
        batch_share_seat(batch, item, twin->position);
    } else {
        key_index_add(&batch->index, item);
        batch_seat(batch, item);
    }
}

static uint32_t most_items_of(const struct lane *lane)
{
    const size_t affordable = MOST_BATCH_BYTES / (lane->answer_bytes + 1);
    return affordable < lane->size_limit ? (uint32_t)affordable : lane->size_limit;
}

/* A write batch keeps room for followers, though not for more than the lane holds. */
static uint32_t count_seats(const struct batch *batch, uint32_t item_count)
{
    const struct lane *lane = batch->lane;
    const uint32_t most = most_items_of(lane);
    const uint32_t useful = lane->admitted_items < most ? (uint32_t)lane->admitted_items : most;
    return batch->kind == BATCH_WRITE && useful > item_count ? useful : item_count;
}

static void seat_items(struct batch *batch, uint32_t item_count)
{
    struct pipeline *pipeline = batch->lane->pipeline;
    const bool deduplicate = batch->kind == BATCH_READ && pipeline->settings->deduplicate;
    const uint32_t seats = count_seats(batch, item_count);
    batch->entries = memory_resize(batch->entries, seats * sizeof *batch->entries);
    batch->count = 0;
    buffer_clear(&batch->rows);
    key_index_free(&batch->index);
    key_index_reserve(&batch->index, deduplicate ? item_count : 0);

    LIST_EACH (link, &batch->items) {
        if (deduplicate) {
            seat_or_share(batch, item_of(link));
        } else {
            batch_seat(batch, item_of(link));
        }
    }
    if (batch->kind == BATCH_WRITE) {
        followers_seat(batch, seats, MOST_BATCH_BYTES);
    }
}

static int64_t lock_wait_us(const struct batch *batch)
{
    const struct lane *lane = batch->lane;
    if (batch->aside) {
        return BRIEF_LOCK_WAIT_US + ASIDE_ROUND_US / (int64_t)(lane->aside_count + 1);
    }
    return lane->pipeline->core->now_us < lane->impatient_until_us ? BRIEF_LOCK_WAIT_US
                                                                   : USUAL_LOCK_WAIT_US;
}

/* The pipeline's timeout counts afresh for a batch: under overload every item leaves the queue near
 * it, and none would ever finish. */
static int64_t wanted_us(struct batch *batch)
{
    const int64_t now_us = batch->lane->pipeline->core->now_us;
    int64_t longest_us = 0;
    LIST_EACH (link, &batch->items) {
        const struct call *call = item_of(link)->call;
        const int64_t left_us =
            call->arrived_us + (int64_t)call->request.timeout_ms * 1000 - now_us;
        if (call->request.timeout_ms == 0 || left_us >= batch->timeout_us) {
            return batch->timeout_us;
        }
        longest_us = left_us > longest_us ? left_us : longest_us;
    }
    return longest_us > 0 ? longest_us : batch->timeout_us;
}

static void hand_over(struct batch *batch)
{
    struct pipeline *pipeline = batch->lane->pipeline;
    batch->timeout_us = pipeline->settings->timeout_us;
    batch->wanted_us = wanted_us(batch);
    batch->started_us = pipeline->core->now_us;
    batch->sent_us = 0;
    batch->failure = (struct carpool_outcome){0};
    batch->culprit = NULL;
    pipeline->core->batches_in_flight++;
    pipeline->handler->start(pipeline->handler, batch);
}

static void launch(struct batch *batch)
{
    struct lane *lane = batch->lane;
    const uint32_t item_count = weed(batch);
    if (item_count == 0) {
        batch_retire(batch);
        return;
    }
    seat_items(batch, item_count);
    batch->lock_wait_us = lock_wait_us(batch);
    batch->attempts++;
    if (batch->aside) {
        lane->aside_in_flight = true;
    } else {
        lane->in_flight++;
    }
    lane->counters->batches_in_flight++;
    hand_over(batch);
}

static bool handler_has_room(const struct lane *lane, enum batch_kind kind, bool aside)
{
    struct handler *handler = lane->pipeline->handler;
    return handler->has_room(handler, kind, aside);
}

static bool start_check(struct lane *lane)
{
    struct pipeline *pipeline = lane->pipeline;
    if (lane->kind != BATCH_READ || !pipeline->check_wanted ||
        pipeline->checks_started > pipeline->checks_finished ||
        !handler_has_room(lane, BATCH_VERIFY, false)) {
        return false;
    }
    pipeline->check_wanted = false;
    pipeline->checks_started++;
    hand_over(batch_new(lane, BATCH_VERIFY));
    return true;
}

static bool start_aside(struct lane *lane)
{
    if (lane->aside_count == 0 || lane->aside_in_flight ||
        !handler_has_room(lane, lane->kind, true)) {
        return false;
    }
    struct item *item = item_of(lane->aside.next);
    if (call_is_over(item->call, lane->pipeline->core->now_us)) {
        item_expire(item);
        return true;
    }
    struct batch *batch = batch_new(lane, lane->kind);
    batch->aside = true;
    list_remove(&item->link);
    list_append(&batch->items, &item->link);
    item->state = ITEM_BOARDING;
    lane->aside_count--;
    launch(batch);
    return true;
}

/* Callers that wait for their answers move in step, and would keep one connection busy and the rest
 * idle. So a crowd that finds the lane empty leaves as two batches. A list stays whole. */
static void leave_half_for_next_slot(struct lane *lane, struct batch *batch)
{
    const struct partitioning *partitioning = &lane->pipeline->partitioning;
    if (lane->in_flight > 0 || lane->most_in_flight == 1 || lane->admitted_items < SMALLEST_CROWD ||
        !queue_is_empty(&lane->queue) || partitioning->default_delay_us > 0 ||
        partitioning->named_delays != NULL) {
        return;
    }
    struct list rest;
    list_init(&rest);
    const struct call *first = item_of(batch->items.next)->call;
    const struct call *moving = NULL;
    for (size_t count = 0;; count++) {
        struct list *last = batch->items.previous;
        const struct call *call = item_of(last)->call;
        if (call == first || (call != moving && count >= lane->admitted_items / 2)) {
            break;
        }
        moving = call;
        list_remove(last);
        list_insert_after(&rest, last);
    }
    queue_put_back(&lane->queue, &rest);
}

static struct batch *take_from_queue(struct lane *lane)
{
    struct batch *batch = batch_new(lane, lane->kind);
    queue_take(&lane->queue, most_items_of(lane), MOST_BATCH_BYTES, &batch->items);
    leave_half_for_next_slot(lane, batch);
    return batch;
}

/* Nothing can join the delayed writes of a full lane, and nothing in flight will make room. */
static bool is_jammed(const struct lane *lane)
{
    return lane->in_flight == 0 && !list_is_empty(&lane->waiting_calls) &&
           !admission_has_room(lane);
}

/* Waiting for a slot lets a batch grow. That gains nothing if it is full already, and costs more
 * than it gains while the slots are taken by batches on their way to a far database. */
static bool may_borrow_slot(const struct lane *lane)
{
    const struct handler *handler = lane->pipeline->handler;
    if (!lane->pipeline->settings->borrows_slots || lane->most_in_flight == 1 ||
        handler->leeway == NULL) {
        return false;
    }
    const struct leeway leeway = handler->leeway(handler);
    const int64_t borrowed = lane->in_flight - lane->most_in_flight;
    return leeway.has_spare_room && (queue_has_full(&lane->queue) ||
                                     borrowed < leeway.round_trip_us / ROUND_TRIP_PER_SLOT_US);
}

static bool has_slot(const struct lane *lane)
{
    return (lane->in_flight < lane->most_in_flight || may_borrow_slot(lane)) &&
           handler_has_room(lane, lane->kind, false);
}

static bool start_next(struct lane *lane)
{
    if (is_jammed(lane)) {
        queue_hurry(&lane->queue);
    }
    const bool has_retry = !list_is_empty(&lane->retries);
    const bool has_ready = queue_has_ready(&lane->queue, lane->pipeline->core->now_us);
    if (!(has_retry || has_ready) || !has_slot(lane)) {
        return false;
    }
    struct batch *batch =
        has_retry ? CONTAINER_OF(lane->retries.next, struct batch, link) : take_from_queue(lane);
    list_remove(&batch->link);
    launch(batch);
    return true;
}

bool batcher_step(struct lane *lane)
{
    return start_check(lane) || start_next(lane) || start_aside(lane);
}
