/* Forms batches and hands them to the handler. A batch leaves as soon as there is a slot. */
#include "server/base/memory.h"
#include "server/core/batch/followers.h"

/* Answers the units that are no longer to run, and returns how many items are left. */
static uint32_t drop_unwanted(struct lane_batch *batch)
{
    uint32_t count = 0;
    LIST_EACH (link, &batch->units) {
        struct unit *unit = unit_of(link);
        if (call_is_over(unit_call(unit), lane_now_us(batch->lane))) {
            unit_expire(unit);
        } else if (admission_refresh(unit)) {
            count += unit->count;
        }
    }
    return count;
}

static void add_or_share_entry(struct lane_batch *batch, struct unit *unit)
{
    struct item *item = unit->items;
    const struct item *twin =
        key_index_find(&batch->index, (struct key){item->key_hash, item->cells, item->key_count});
    if (twin != NULL) {
        batch_share_entry(batch, unit, twin->unit->position);
    } else {
        key_index_add(&batch->index, item);
        batch_add_entries(batch, unit);
    }
}

/* A write batch keeps room for followers, though not for more than the lane holds. */
static uint32_t count_entries(const struct lane *lane, uint32_t item_count)
{
    const uint32_t most = tuning_most_items(&lane->tuning);
    const uint32_t useful = lane->admitted_items < most ? (uint32_t)lane->admitted_items : most;
    return lane->kind == BATCH_WRITE && useful > item_count ? useful : item_count;
}

static void make_entries(struct lane_batch *batch, uint32_t item_count)
{
    const struct lane *lane = batch->lane;
    const bool deduplicate = lane->kind == BATCH_READ && lane->pipeline->settings->deduplicate;
    const uint32_t most_entries = count_entries(lane, item_count);
    struct batch *sent = &batch->batch;
    sent->entries = memory_resize(sent->entries, most_entries * sizeof *sent->entries);
    sent->count = 0;
    buffer_clear(&sent->rows);
    key_index_free(&batch->index);
    key_index_reserve(&batch->index, deduplicate ? item_count : 0);

    LIST_EACH (link, &batch->units) {
        if (deduplicate) {
            add_or_share_entry(batch, unit_of(link));
        } else {
            batch_add_entries(batch, unit_of(link));
        }
    }
    if (lane->kind == BATCH_WRITE && batch->role == ROLE_WHOLE && sent->attempts == 0) {
        followers_add(batch, most_entries);
    }
}

/* The pipeline's timeout counts afresh for a batch: under overload every item leaves the queue near
 * it, and none would ever finish. */
static int64_t wanted_us(struct lane_batch *batch, int64_t timeout_us)
{
    const int64_t now_us = lane_now_us(batch->lane);
    int64_t longest_us = 0;
    LIST_EACH (link, &batch->units) {
        const struct call *call = unit_call(unit_of(link));
        const int64_t left_us =
            call->arrived_us + (int64_t)call->request.timeout_ms * 1000 - now_us;
        if (call->request.timeout_ms == 0 || left_us >= timeout_us) {
            return timeout_us;
        }
        longest_us = left_us > longest_us ? left_us : longest_us;
    }
    return longest_us > 0 ? longest_us : timeout_us;
}

static void hand_over(struct lane_batch *batch)
{
    const struct lane *lane = batch->lane;
    struct batch *sent = &batch->batch;
    sent->aside = batch->role == ROLE_ASIDE;
    sent->attempts++;
    sent->started_us = lane_now_us(lane);
    sent->lock_wait_us = sent->aside ? tuning_aside_lock_wait_us(lane->aside_count)
                                     : tuning_lock_wait_us(&lane->tuning, sent->started_us);
    sent->timeout_us = lane->pipeline->settings->timeout_us;
    sent->wanted_us = wanted_us(batch, sent->timeout_us);
    sent->sent_us = 0;
    sent->failure = (struct carpool_outcome){0};
    sent->culprit = NULL;
    batch_move(batch, BATCH_IN_FLIGHT);
    lane->pipeline->handler->start(lane->pipeline->handler, sent);
}

static bool writes_alone(const struct lane *lane)
{
    return lane->kind == BATCH_WRITE && lane->pipeline->schema->writes_alone;
}

static void launch(struct lane_batch *batch)
{
    /* A retry may have been formed under another schema. */
    while (writes_alone(batch->lane) && batch->units.next != batch->units.previous) {
        unit_move(unit_of(batch->units.previous), UNIT_QUEUED, NULL);
    }
    const uint32_t item_count = drop_unwanted(batch);
    if (item_count == 0) {
        verdict_move_on(batch);
        return;
    }
    make_entries(batch, item_count);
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
    hand_over(batch_new(lane, ROLE_CHECK));
    return true;
}

static bool start_aside(struct lane *lane)
{
    if (lane->aside_count == 0 || lane->asides_in_flight > 0 ||
        !handler_has_room(lane, lane->kind, true)) {
        return false;
    }
    struct unit *unit = unit_of(lane->aside.next);
    if (call_is_over(unit_call(unit), lane_now_us(lane))) {
        unit_expire(unit);
        return true;
    }
    struct lane_batch *batch = batch_new(lane, ROLE_ASIDE);
    unit_move(unit, UNIT_BATCHED, &batch->units);
    launch(batch);
    return true;
}

/* Keys are hashed strictly in arrival order, since that becomes the order of their writes. */
static uint32_t slot_count(const struct lane *lane)
{
    const struct pipeline *pipeline = lane->pipeline;
    const bool is_serial =
        lane->kind == BATCH_IDENTIFY || (lane->kind == BATCH_WRITE && pipeline->schema->is_serial);
    return is_serial ? 1 : pipeline->settings->max_concurrency;
}

/* Callers that wait for their answers move in step, and would keep one connection busy and the rest
 * idle. So a crowd that finds the lane empty leaves as two batches. A list stays whole. */
static void leave_half_for_next_slot(struct lane_batch *batch)
{
    const struct lane *lane = batch->lane;
    const struct partitioning *partitioning = &lane->pipeline->partitioning;
    if (lane->in_flight > 0 || slot_count(lane) == 1 ||
        lane->admitted_items < TUNING_SMALLEST_CROWD || !queue_is_empty(&lane->queue) ||
        partitioning->default_delay_us > 0 || partitioning->named_delays != NULL) {
        return;
    }
    const struct call *first = unit_call(unit_of(batch->units.next));
    const struct call *moving = NULL;
    for (size_t count = 0;;) {
        struct unit *last = unit_of(batch->units.previous);
        const struct call *call = unit_call(last);
        if (call == first || (call != moving && count >= lane->admitted_items / 2)) {
            return;
        }
        moving = call;
        count += last->count;
        unit_move(last, UNIT_QUEUED, NULL);
    }
}

static struct lane_batch *take_next(struct lane *lane)
{
    if (!list_is_empty(&lane->retries)) {
        struct lane_batch *retry = CONTAINER_OF(lane->retries.next, struct lane_batch, link);
        batch_move(retry, BATCH_HELD);
        return retry;
    }
    struct lane_batch *batch = batch_new(lane, ROLE_WHOLE);
    queue_take(&lane->queue, writes_alone(lane) ? 1 : tuning_most_items(&lane->tuning),
               TUNING_BATCH_BYTES, &batch->units);
    leave_half_for_next_slot(batch);
    return batch;
}

static bool may_borrow_slot(const struct lane *lane)
{
    const struct handler *handler = lane->pipeline->handler;
    if (!lane->pipeline->settings->borrows_slots || slot_count(lane) == 1 ||
        handler->headroom == NULL) {
        return false;
    }
    const struct headroom headroom = handler->headroom(handler);
    return headroom.has_spare_room &&
           tuning_borrows_slot(lane->in_flight - slot_count(lane), queue_has_full(&lane->queue),
                               headroom.round_trip_us);
}

static bool has_slot(const struct lane *lane)
{
    return (lane->in_flight < slot_count(lane) || may_borrow_slot(lane)) &&
           handler_has_room(lane, lane->kind, false);
}

/* Nothing can join the delayed writes of a full lane, and nothing in flight will make room. */
static bool is_jammed(const struct lane *lane)
{
    return lane->in_flight == 0 && !list_is_empty(&lane->waiting_calls) &&
           !admission_has_room(lane);
}

static bool start_next(struct lane *lane)
{
    if (is_jammed(lane)) {
        queue_hurry(&lane->queue);
    }
    const bool has_ready = queue_has_ready(&lane->queue, lane_now_us(lane));
    if ((!has_ready && list_is_empty(&lane->retries)) || !has_slot(lane)) {
        return false;
    }
    launch(take_next(lane));
    return true;
}

bool batcher_step(struct lane *lane)
{
    return start_check(lane) || start_next(lane) || start_aside(lane);
}
