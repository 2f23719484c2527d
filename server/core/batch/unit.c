#include "server/core/batch/unit.h"

#include <assert.h>

#include "server/core/batch/pipeline.h"

#define FROM(state) (1U << UNIT_##state)

static const unsigned allowed_moves[] = {
    [UNIT_WAITING] = FROM(NEW) | FROM(QUEUED) | FROM(BATCHED),
    [UNIT_QUEUED] = FROM(NEW) | FROM(WAITING) | FROM(BATCHED),
    [UNIT_BATCHED] = FROM(WAITING) | FROM(QUEUED) | FROM(BATCHED) | FROM(IN_FLIGHT) | FROM(ASIDE),
    [UNIT_IN_FLIGHT] = FROM(BATCHED),
    [UNIT_ASIDE] = FROM(BATCHED),
    [UNIT_DONE] = FROM(WAITING) | FROM(QUEUED) | FROM(BATCHED) | FROM(IN_FLIGHT) | FROM(ASIDE),
};

struct unit *unit_new(struct lane *lane, struct item *items, uint32_t count)
{
    const uint32_t hold_count = lane->kind == BATCH_READ ? 0 : count;
    struct unit *unit =
        arena_take(&items->call->arena, sizeof *unit + hold_count * sizeof *unit->holds);
    *unit = (struct unit){.items = items, .count = count, .lane = lane};
    list_init(&unit->link);
    for (uint32_t i = 0; i < count; i++) {
        items[i].unit = unit;
        unit->size_bytes += items[i].source_size;
    }
    for (uint32_t i = 0; i < hold_count; i++) {
        unit->holds[i] = (struct key_hold){.unit = unit};
        list_init(&unit->holds[i].line);
    }
    return unit;
}

static void leave(struct unit *unit)
{
    if (unit->state == UNIT_QUEUED) {
        queue_remove(unit);
    } else {
        list_remove(&unit->link);
        unit->lane->aside_count -= unit->state == UNIT_ASIDE;
    }
}

static void enter(struct unit *unit, enum unit_state state, struct list *place)
{
    struct lane *lane = unit->lane;
    if (state == UNIT_QUEUED) {
        queue_add(&lane->queue, unit, unit->state == UNIT_BATCHED);
        lane_activate(lane);
    } else if (state == UNIT_ASIDE) {
        list_append(&lane->aside, &unit->link);
        lane->aside_count++;
    } else if (state == UNIT_BATCHED) {
        list_insert_after(place, &unit->link);
    }
}

void unit_move(struct unit *unit, enum unit_state state, struct list *place)
{
    assert((allowed_moves[state] & 1U << unit->state) != 0);
    const bool keeps_place = state == UNIT_IN_FLIGHT || (state == UNIT_BATCHED && place == NULL);
    if (keeps_place) {
        assert(unit->state == UNIT_BATCHED || unit->state == UNIT_IN_FLIGHT);
    } else {
        leave(unit);
        enter(unit, state, place);
    }
    unit->state = state;
}

void units_put_back(struct list *units)
{
    while (!list_is_empty(units)) {
        unit_move(unit_of(units->previous), UNIT_QUEUED, NULL);
    }
}
