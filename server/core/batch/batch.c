#include "server/core/batch/batch.h"

#include <assert.h>
#include <stdlib.h>

#include "server/base/memory.h"

struct lane_batch *batch_new(struct lane *lane, enum batch_role role)
{
    struct lane_batch *batch = memory_new(1, sizeof *batch);
    batch->batch.kind = role == ROLE_CHECK ? BATCH_VERIFY : lane->kind;
    batch->lane = lane;
    batch->role = role;
    list_init(&batch->link);
    list_init(&batch->units);
    list_init(&batch->suspects);
    return batch;
}

/* `change` is 1 as it leaves, and -1 as it comes back. */
static void count_in_flight(const struct lane_batch *batch, int change)
{
    struct lane *lane = batch->lane;
    lane->pipeline->scheduler->batches_in_flight += change;
    if (batch->role == ROLE_CHECK) {
        return;
    }
    lane->counters->batches_in_flight += change;
    *(batch->role == ROLE_ASIDE ? &lane->asides_in_flight : &lane->in_flight) += change;
}

void batch_move(struct lane_batch *batch, enum batch_state state)
{
    assert((batch->state == BATCH_HELD) != (state == BATCH_HELD));
    list_remove(&batch->link);
    if (batch->state == BATCH_IN_FLIGHT || state == BATCH_IN_FLIGHT) {
        count_in_flight(batch, state == BATCH_IN_FLIGHT ? 1 : -1);
    }
    batch->state = state;
    if (state == BATCH_RETRYING) {
        list_append(&batch->lane->retries, &batch->link);
    } else if (state == BATCH_ENDED) {
        assert(list_is_empty(&batch->units) && list_is_empty(&batch->suspects));
        key_index_free(&batch->index);
        buffer_free(&batch->batch.rows);
        free(batch->batch.entries);
        free(batch);
    }
}

void batch_share_entry(struct lane_batch *batch, struct unit *unit, uint32_t position)
{
    const struct lane *lane = batch->lane;
    unit_move(unit, UNIT_IN_FLIGHT, NULL);
    unit->position = position;
    for (uint32_t i = 0; i < unit->count && lane->kind != BATCH_IDENTIFY; i++) {
        histogram_add(&lane->counters->queue_wait_us,
                      (uint64_t)(lane_now_us(lane) - unit_call(unit)->arrived_us));
    }
}

void batch_add_entries(struct lane_batch *batch, struct unit *unit)
{
    struct batch *sent = &batch->batch;
    const bool may_miss = sent->kind == BATCH_READ && !batch->lane->pipeline->schema->many;
    batch_share_entry(batch, unit, sent->count);
    for (struct item *item = unit->items; item < unit->items + unit->count; item++) {
        if (sent->kind != BATCH_IDENTIFY || item->key_count > 0) {
            sent->entries[sent->count++] =
                (struct entry){.item = item, .status = may_miss ? CARPOOL_NOT_FOUND : CARPOOL_OK};
        }
    }
}

struct entry *batch_find(const struct batch *batch, const struct cell *cells, uint16_t count)
{
    const struct item *item = key_index_find(&lane_batch_of(batch)->index,
                                             (struct key){key_hash(cells, count), cells, count});
    return item != NULL ? &batch->entries[item->unit->position] : NULL;
}

void batch_find_wanted(const struct batch *batch, bool *is_wanted)
{
    struct lane_batch *own = lane_batch_of(batch);
    LIST_EACH (link, &own->units) {
        const struct unit *unit = unit_of(link);
        for (uint32_t i = 0; i < unit->count; i++) {
            is_wanted[unit->position + i] |= !call_is_over(unit_call(unit), lane_now_us(own->lane));
        }
    }
}

bool item_is_in_flight(const struct item *item)
{
    return item->unit != NULL && item->unit->state == UNIT_IN_FLIGHT;
}
