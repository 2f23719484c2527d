/* Lets calls into a lane, in arrival order and as far as its capacity allows. */
#include "server/core/batch/order.h"
#include "server/core/batch/pipeline.h"
#include "server/core/call/bind.h"

enum {
    /* `capacity`, in bytes. */
    MOST_ADMITTED_BYTES = 64 << 20,
    /* Past this, even `when_full: wait` refuses. */
    MOST_CALL_BYTES = 256 << 20,
};

bool admission_has_room(const struct lane *lane)
{
    return lane->admitted_items < lane->pipeline->settings->capacity &&
           lane->admitted_bytes < MOST_ADMITTED_BYTES;
}

/* An empty lane takes any call, or one longer than the capacity could never get in. */
static bool is_overloaded_by(const struct lane *lane, const struct call *call)
{
    const struct pipeline_settings *settings = lane->pipeline->settings;
    if (lane->counters->queued == 0) {
        return false;
    }
    if (settings->when_full == WHEN_FULL_FAIL &&
        (lane->counters->queued + call->item_count > settings->capacity ||
         !admission_has_room(lane))) {
        return true;
    }
    return lane->call_bytes + call->size_bytes > MOST_CALL_BYTES;
}

void admission_queue_read(struct item *item)
{
    unit_move(unit_new(item->call->lane, item, 1), UNIT_QUEUED, NULL);
}

static void route_read(struct pipeline *pipeline, struct item *item)
{
    if (pipeline->cache != NULL && !item->call->request.bypass_cache) {
        pipeline->scheduler->cache_hooks->take_read(pipeline, item);
    } else {
        admission_queue_read(item);
    }
}

static void route_writes(struct pipeline *pipeline, struct item *items, uint32_t count)
{
    bool needs_hashes = false;
    for (uint32_t i = 0; i < count && !pipeline->schema->exact_key; i++) {
        needs_hashes |= items[i].key_count > 0;
    }
    if (needs_hashes) {
        unit_move(unit_new(&pipeline->identify, items, count), UNIT_QUEUED, NULL);
    } else {
        order_enter(unit_new(&pipeline->writes, items, count));
    }
}

static bool bind_items(const struct pipeline *pipeline, struct item *items, uint32_t count,
                       struct carpool_outcome *problem)
{
    for (struct item *item = items; item < items + count; item++) {
        if (!bind_item(item, pipeline->schema, pipeline->scratch, problem)) {
            return false;
        }
        item->generation = pipeline->generation;
    }
    return true;
}

static void admit_items(struct lane *lane, struct item *items, uint32_t count)
{
    for (struct item *item = items; item < items + count; item++) {
        item->is_admitted = true;
        item->key_hash = key_hash(item->cells, item->key_count);
        lane->admitted_items++;
        lane->admitted_bytes += item->source_size;
    }
    if (lane->kind == BATCH_READ) {
        route_read(lane->pipeline, items);
    } else {
        route_writes(lane->pipeline, items, count);
    }
}

/* An ALTER TABLE may have made a refused item valid, so a refusal stands only once the schema has
 * been checked after the call arrived. One check serves all the calls that came before it. */
static bool refusal_stands(struct pipeline *pipeline, const struct call *call)
{
    if (pipeline->schema->kind != SCHEMA_TABLE || pipeline->checks_finished > call->schema_check) {
        return true;
    }
    if (pipeline->checks_started == call->schema_check) {
        handler_verify_soon(pipeline->handler);
    }
    return false;
}

static bool awaits_check(const struct lane *lane, const struct call *call)
{
    return call->awaits_check && lane->pipeline->checks_finished <= call->schema_check;
}

static void admit_next_unit(struct lane *lane, struct call *call)
{
    struct item *items = &call->items[call->admitted_count];
    const uint32_t count = call->is_atomic ? call->item_count : 1;
    struct carpool_outcome problem;
    if (bind_items(lane->pipeline, items, count, &problem)) {
        call->admitted_count += count;
        admit_items(lane, items, count);
    } else if (refusal_stands(lane->pipeline, call)) {
        call->admitted_count += count;
        for (uint32_t i = 0; i < count; i++) {
            item_set_outcome(&items[i], &problem);
            item_answer(&items[i], problem.status);
        }
    } else {
        call->awaits_check = true;
    }
}

/* Under lasting overload, calls come first in line just before their deadline, and each would be
 * served in part. So such a call leaves its room to the next, once half of its time is gone. */
static bool is_too_late(const struct lane *lane, const struct call *call)
{
    const int64_t now_us = lane_now_us(lane);
    const int64_t left_us = call->deadline_us - now_us;
    return call->admitted_count == 0 && call->link.next != &lane->waiting_calls &&
           left_us < now_us - call->arrived_us && !tuning_is_time_enough(&lane->tuning, left_us);
}

static void turn_away(struct call *call)
{
    static const char message[] = "too little time was left after waiting for room; not applied";
    static const struct carpool_outcome too_late = {
        .status = CARPOOL_TIMEOUT,
        .message = {message, sizeof message - 1},
    };
    while (call->admitted_count < call->item_count) {
        struct item *item = &call->items[call->admitted_count++];
        item->details = &too_late;
        item_answer(item, CARPOOL_TIMEOUT);
    }
}

/* True if all of the call is in, or answered. */
static bool admit_call(struct lane *lane, struct call *call)
{
    call_hold(call);
    if (is_too_late(lane, call)) {
        turn_away(call);
    }
    while (call->admitted_count < call->item_count && admission_has_room(lane) &&
           !awaits_check(lane, call)) {
        admit_next_unit(lane, call);
    }
    const bool is_in = call->admitted_count == call->item_count;
    if (is_in) {
        list_remove(&call->link);
        list_append(&lane->admitted_calls, &call->link);
    }
    call_release(call);
    return is_in;
}

void admission_continue(struct lane *lane)
{
    while (!list_is_empty(&lane->waiting_calls)) {
        if (!admit_call(lane, call_of(lane->waiting_calls.next))) {
            lane_activate(lane);
            return;
        }
    }
}

static void set_deadline(struct pipeline *pipeline, struct call *call)
{
    int64_t timeout_us = pipeline->settings->timeout_us;
    const int64_t own_us = (int64_t)call->request.timeout_ms * 1000;
    if (own_us > 0 && own_us < timeout_us) {
        timeout_us = own_us;
    }
    call->deadline_us = call->arrived_us + timeout_us;
    if (call->deadline_us < pipeline->scheduler->expiry_due_us) {
        pipeline->scheduler->expiry_due_us = call->deadline_us;
    }
}

static bool refuse_direction(struct pipeline *pipeline, struct call *call)
{
    const struct schema *schema = pipeline->schema;
    const char *name = pipeline->settings->name;
    if (call->request.kind == CARPOOL_QUERY ? schema->readable : schema->writable) {
        return false;
    }
    if (schema->kind == SCHEMA_TABLE) {
        call_refuse(call, CARPOOL_DENIED, "pipeline %s is read-only", name);
    } else {
        call_refuse(call, CARPOOL_INVALID, "pipeline %s takes only %s", name,
                    schema->readable ? "reads" : "writes");
    }
    return true;
}

void admission_submit(struct pipeline *pipeline, struct call *call)
{
    struct lane *lane = call->request.kind == CARPOOL_QUERY ? &pipeline->reads : &pipeline->writes;
    const bool overloaded = is_overloaded_by(lane, call);
    call->lane = lane;
    lane->call_bytes += call->size_bytes;
    if (refuse_direction(pipeline, call)) {
        return;
    }
    if (overloaded) {
        call_refuse(call, CARPOOL_OVERLOADED, "the queue of pipeline %s is full",
                    pipeline->settings->name);
        return;
    }
    call->bare = pipeline->schema->bare;
    call->many = pipeline->schema->many;
    call->keeps_list_order = pipeline->schema->is_serial && lane->kind == BATCH_WRITE;
    call->schema_check = pipeline->checks_started;
    call->unanswered_count = call->item_count;
    set_deadline(pipeline, call);
    lane->counters->queued += call->item_count;
    list_append(&lane->waiting_calls, &call->link);
    admission_continue(lane);
}

bool admission_refresh(struct unit *unit)
{
    const struct pipeline *pipeline = unit->lane->pipeline;
    if (unit->items->generation == pipeline->generation) {
        return true;
    }
    struct carpool_outcome problem =
        outcome_of(CARPOOL_UNAVAILABLE,
                   "the table's key changed while this waited; not applied, send it again");
    if (unit->items->generation < pipeline->key_generation ||
        !bind_items(pipeline, unit->items, unit->count, &problem)) {
        unit_fail(unit, &problem);
        return false;
    }
    return true;
}
