/* The one way out for items and calls. */
#include <assert.h>

#include "server/core/batch/order.h"
#include "server/core/cache/state.h"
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

void call_answer(struct core *core, struct call *call)
{
    if (call->lane != NULL) {
        list_remove(&call->link);
        call->lane->call_bytes -= call->size_bytes;
        call->lane = NULL;
    }
    if (call->trace != NULL) {
        core->observer->call_answered(core->observer, call, worst_status(call), core->now_us);
    }
    core->unanswered_calls--;
    call->origin->answered(call->origin, call);
}

void call_refuse(struct core *core, struct call *call, enum carpool_status status,
                 const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->outcome.status = status;
    call->outcome.message = arena_vprintf(&call->arena, format, arguments);
    va_end(arguments);
    if (call->lane != NULL) {
        call->lane->counters->items[call->origin->door][status] += call->item_count;
    }
    call_answer(core, call);
}

void call_hold(struct call *call)
{
    call->unanswered_count++;
}

void call_release(struct call *call)
{
    if (--call->unanswered_count == 0) {
        call_answer(call->lane->pipeline->core, call);
    }
}

static void leave_place(struct lane *lane, struct item *item)
{
    struct pipeline *pipeline = lane->pipeline;
    if (item->state == ITEM_QUEUED) {
        queue_remove(item);
    } else {
        list_remove(&item->link);
    }
    if (item->state == ITEM_ASIDE) {
        lane->aside_count--;
    }
    struct item *next_holder = order_release(&pipeline->holders, item);
    if (next_holder != NULL && next_holder->state == ITEM_BEHIND) {
        admission_queue_holder(lane, next_holder);
    }
    lane->admitted_items--;
    lane->admitted_bytes -= item->source_size;
}

void item_answer(struct item *item, enum carpool_status status)
{
    assert(item->state != ITEM_ANSWERED);
    struct call *call = item->call;
    struct lane *lane = call->lane;
    if (item->state != ITEM_NEW) {
        if (lane->kind == BATCH_WRITE) {
            cache_note_write(lane->pipeline, item, status);
        }
        leave_place(lane, item);
    }
    item->state = ITEM_ANSWERED;
    item->status = status;
    lane->counters->queued--;
    lane->counters->items[call->origin->door][status]++;
    if (call->keeps_list_order) {
        admission_queue_list(call);
    }
    call_release(call);
}

void item_fail(struct item *item, const struct carpool_outcome *outcome)
{
    item_set_outcome(item, outcome);
    item_answer(item, outcome->status);
}

static void expire_call(struct call *call)
{
    call_hold(call);
    call->admitted_count = call->item_count;
    for (uint32_t i = 0; i < call->item_count; i++) {
        struct item *item = &call->items[i];
        if (item->state != ITEM_IN_FLIGHT && item->state != ITEM_ANSWERED) {
            item_expire(item);
        }
    }
    call_release(call);
}

void item_expire(struct item *item)
{
    static const char locked[] = "the row stayed locked until the deadline; not applied";
    static const struct carpool_outcome stayed_locked = {
        .status = CARPOOL_TIMEOUT,
        .message = {locked, sizeof locked - 1},
    };
    if (item->state == ITEM_ASIDE) {
        item->details = &stayed_locked;
    }
    item_answer(item, CARPOOL_TIMEOUT);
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
    const int64_t now_us = lane->pipeline->core->now_us;
    next_us = expire_calls(&lane->admitted_calls, now_us, next_us);
    return expire_calls(&lane->waiting_calls, now_us, next_us);
}
