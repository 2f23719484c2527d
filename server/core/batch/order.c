#include "server/core/batch/order.h"

#include "server/core/batch/pipeline.h"

static struct key_hold *hold_at(struct list *line)
{
    return CONTAINER_OF(line, struct key_hold, line);
}

static struct item *item_of_hold(const struct key_hold *hold)
{
    return &hold->unit->items[hold - hold->unit->holds];
}

static bool has_its_keys(const struct unit *unit)
{
    return unit != NULL && unit->state == UNIT_WAITING && unit->awaited_keys == 0;
}

void order_queue_list(struct call *call)
{
    while (call->queued_count < call->admitted_count) {
        const struct item *item = &call->items[call->queued_count];
        if (item->is_answered) {
            call->queued_count++;
        } else if (has_its_keys(item->unit)) {
            call->queued_count += item->unit->count;
            unit_move(item->unit, UNIT_QUEUED, NULL);
        } else {
            return;
        }
    }
}

bool order_awaits_list(const struct unit *unit)
{
    const struct call *call = unit_call(unit);
    for (const struct item *item = unit->items; call->keeps_list_order && item > call->items;
         item--) {
        if (!item[-1].is_answered) {
            return true;
        }
    }
    return false;
}

void order_hold_back_list(const struct unit *unit)
{
    struct call *call = unit_call(unit);
    while (call->queued_count > (uint32_t)(unit->items - call->items)) {
        struct unit *later = call->items[--call->queued_count].unit;
        if (later != NULL && later->state == UNIT_QUEUED) {
            unit_move(later, UNIT_WAITING, NULL);
        }
    }
}

static void queue_if_ready(struct unit *unit)
{
    if (unit_call(unit)->keeps_list_order) {
        order_queue_list(unit_call(unit));
    } else if (has_its_keys(unit)) {
        unit_move(unit, UNIT_QUEUED, NULL);
    }
}

static void give_key(struct pipeline *pipeline, struct key_hold *hold)
{
    key_index_add(&pipeline->first_writes, item_of_hold(hold));
    hold->is_first = true;
}

/* A unit that has one key twice stands in its line once. */
static void join_line(struct pipeline *pipeline, struct key_hold *hold)
{
    const struct item *item = item_of_hold(hold);
    const uint16_t compared = pipeline->schema->exact_key ? item->key_count : 0;
    const struct item *first = key_index_find(&pipeline->first_writes,
                                              (struct key){item->key_hash, item->cells, compared});
    if (first == NULL) {
        give_key(pipeline, hold);
        return;
    }
    struct list *line = &first->unit->holds[first - first->unit->items].line;
    if (hold_at(line->previous)->unit != hold->unit) {
        list_append(line, &hold->line);
        hold->unit->awaited_keys++;
    }
}

void order_enter(struct unit *unit)
{
    struct pipeline *pipeline = unit->lane->pipeline;
    unit_move(unit, UNIT_WAITING, NULL);
    unit->lane = &pipeline->writes;
    for (uint32_t i = 0; i < unit->count; i++) {
        if (unit->items[i].key_count > 0) {
            join_line(pipeline, &unit->holds[i]);
        }
    }
    queue_if_ready(unit);
}

static void leave_line(struct pipeline *pipeline, struct key_hold *hold)
{
    struct key_hold *next = hold_at(hold->line.next);
    list_remove(&hold->line);
    if (!hold->is_first) {
        return;
    }
    key_index_remove(&pipeline->first_writes, item_of_hold(hold));
    if (next != hold) {
        give_key(pipeline, next);
        next->unit->awaited_keys--;
        queue_if_ready(next->unit);
    }
}

void order_leave(struct unit *unit)
{
    for (uint32_t i = 0; i < unit->count; i++) {
        leave_line(unit->lane->pipeline, &unit->holds[i]);
    }
}

struct unit *order_next_waiting(const struct unit *unit)
{
    const struct key_hold *next = hold_at(unit->holds[0].line.next);
    const bool is_behind = unit->count == 1 && next->unit->count == 1 && !next->is_first;
    return is_behind && next->unit->state == UNIT_WAITING ? next->unit : NULL;
}
