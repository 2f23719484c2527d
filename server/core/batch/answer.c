/* The one way out for units, items and calls. */
#include <assert.h>

#include "server/core/batch/order.h"
#include "server/core/batch/pipeline.h"
#include "server/core/call/observer.h"

static enum carpool_status worst_status(const struct call *call)
{
    if (call->outcome.status != CARPOOL_OK) {
        return call->outcome.status;
    }
    for (uint32_t i = 0; i < call->item_count; i++) {
        const enum carpool_status status = call->items[i].status;
        const bool is_miss = status == CARPOOL_NOT_FOUND && call->request.kind == CARPOOL_QUERY;
        if (!carpool_status_succeeded(status) && !is_miss) {
            return status;
        }
    }
    return CARPOOL_OK;
}

void call_answer(struct call *call)
{
    struct scheduler *scheduler = call->scheduler;
    if (call->lane != NULL) {
        list_remove(&call->link);
        call->lane->call_bytes -= call->size_bytes;
        call->lane = NULL;
    }
    if (call->trace != NULL) {
        scheduler->observer->call_answered(scheduler->observer, call, worst_status(call),
                                           scheduler->now_us);
    }
    scheduler->unanswered_calls--;
    call->origin->answered(call->origin, call);
}

void call_refuse(struct call *call, enum carpool_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->outcome.status = status;
    call->outcome.message = arena_vprintf(&call->arena, format, arguments);
    va_end(arguments);
    if (call->lane != NULL) {
        call->lane->counters->items[call->origin->door][status] += call->item_count;
    }
    call_answer(call);
}

void call_hold(struct call *call)
{
    call->unanswered_count++;
}

void call_release(struct call *call)
{
    if (--call->unanswered_count == 0) {
        call_answer(call);
    }
}

void item_answer(struct item *item, enum carpool_status status)
{
    assert(!item->is_answered && item->unit == NULL);
    struct call *call = item->call;
    struct lane *lane = call->lane;
    item->is_answered = true;
    item->status = status;
    if (item->is_admitted) {
        lane->admitted_items--;
        lane->admitted_bytes -= item->source_size;
    }
    lane->counters->queued--;
    lane->counters->items[call->origin->door][status]++;
    if (call->keeps_list_order) {
        order_queue_list(call);
    }
    call_release(call);
}

void unit_answer(struct unit *unit)
{
    struct pipeline *pipeline = unit->lane->pipeline;
    struct item *items = unit->items;
    const uint32_t count = unit->count;
    const bool is_write = unit->lane->kind != BATCH_READ;
    unit_move(unit, UNIT_DONE, NULL);
    if (is_write) {
        order_leave(unit);
    }
    for (uint32_t i = 0; i < count; i++) {
        items[i].unit = NULL;
        if (is_write && pipeline->dependents.size > 0) {
            pipeline->scheduler->cache_hooks->note_write(pipeline, &items[i]);
        }
        item_answer(&items[i], items[i].status);
    }
}

void unit_fail(struct unit *unit, const struct carpool_outcome *outcome)
{
    for (uint32_t i = 0; i < unit->count; i++) {
        item_set_outcome(&unit->items[i], outcome);
    }
    unit_answer(unit);
}

void unit_expire(struct unit *unit)
{
    static const char locked[] = "the row stayed locked until the deadline; not applied";
    static const struct carpool_outcome stayed_locked = {
        .status = CARPOOL_TIMEOUT,
        .message = {locked, sizeof locked - 1},
    };
    for (uint32_t i = 0; i < unit->count; i++) {
        unit->items[i].status = CARPOOL_TIMEOUT;
        unit->items[i].details = unit->state == UNIT_ASIDE ? &stayed_locked : NULL;
    }
    unit_answer(unit);
}

/* What a handler or a cache has is left to them. */
static void expire_call(struct call *call)
{
    call_hold(call);
    call->admitted_count = call->item_count;
    for (struct item *item = call->items; item < call->items + call->item_count; item++) {
        if (item->unit != NULL && item->unit->state != UNIT_IN_FLIGHT) {
            unit_expire(item->unit);
        } else if (!item->is_admitted && !item->is_answered) {
            item_answer(item, CARPOOL_TIMEOUT);
        }
    }
    call_release(call);
}

static int64_t expire_calls(struct list *calls, int64_t now_us, int64_t next_us)
{
    LIST_EACH (link, calls) {
        struct call *call = call_of(link);
        if (call_is_over(call, now_us)) {
            expire_call(call);
        } else if (call->deadline_us < next_us) {
            next_us = call->deadline_us;
        }
    }
    return next_us;
}

int64_t lane_expire(struct lane *lane, int64_t next_us)
{
    const int64_t now_us = lane_now_us(lane);
    next_us = expire_calls(&lane->admitted_calls, now_us, next_us);
    return expire_calls(&lane->waiting_calls, now_us, next_us);
}
