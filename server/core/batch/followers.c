#include "server/core/batch/followers.h"

#include "server/core/batch/order.h"

/* While the queue holds anything, that may be an earlier write of the list. */
static bool is_next_in_list(const struct item *item)
{
    const struct call *call = item->call;
    return !call->keeps_list_order ||
           (queue_is_empty(&call->lane->queue) &&
            (item == &call->items[call->queued_count] || item_is_in_flight(item - 1)));
}

/* NULL unless the write behind `item` may join a batch. */
static struct item *next_for_key(const struct lane *lane, const struct item *item)
{
    const struct unit *next = order_next_waiting(item->unit);
    const bool may_join = next != NULL && next->items->generation == lane->pipeline->generation &&
                          !call_is_over(unit_call(next), lane_now_us(lane)) &&
                          is_next_in_list(next->items);
    return may_join ? next->items : NULL;
}

/* Whether all that a write would do is known without running it, given the stored version. */
static bool may_be_outranked(const struct item *item, const struct schema *schema)
{
    if (schema->version == NO_FIELD || schema->fields[schema->version].type != FIELD_INTEGER ||
        item->op != CARPOOL_UPSERT || item->expected != NULL || item->return_row ||
        item->has_sequence) {
        return false;
    }
    for (uint16_t i = item->key_count; i < item->cell_count; i++) {
        const struct field *field = &schema->fields[item->cells[i].field];
        if (!field->is_unconstrained || !convert_is_storable(field, &item->cells[i])) {
            return false;
        }
    }
    return true;
}

static void note_version(const struct item *item, const struct schema *schema)
{
    item->unit->version = item_cell(item, schema->version)->integer;
}

/* Leaves the entry with the highest version among its write and the like ones directly behind. Such
 * an entry costs the database a round more, so a single write behind does better in the next batch.
 */
static void add_rivals(struct lane_batch *batch, uint32_t position)
{
    const struct schema *schema = batch->lane->pipeline->schema;
    struct entry *entry = &batch->batch.entries[position];
    struct item *rival = next_for_key(batch->lane, entry->item);
    if (rival == NULL || order_next_waiting(rival->unit) == NULL ||
        !may_be_outranked(entry->item, schema)) {
        return;
    }
    note_version(entry->item, schema);
    while (rival != NULL && item_compare_fields(rival, entry->item) == 0 &&
           may_be_outranked(rival, schema)) {
        unit_move(rival->unit, UNIT_BATCHED, batch->units.previous);
        batch_share_entry(batch, rival->unit, position);
        note_version(rival, schema);
        entry->wants_old_version = true;
        if (rival->unit->version > entry->item->unit->version) {
            entry->item = rival;
        }
        rival = next_for_key(batch->lane, rival);
    }
}

/* NULL unless the write behind this entry's is likely to change the row as that one leaves it. One
 * that may be outranked does better in the next batch. */
static struct item *follower_of(const struct lane *lane, const struct entry *entry)
{
    struct item *next = next_for_key(lane, entry->item);
    const bool is_likely =
        next != NULL && !entry->wants_old_version && entry->wave + 1 < TUNING_MOST_WAVES &&
        entry->item->op != CARPOOL_DELETE && next->op != CARPOOL_INSERT && next->expected == NULL &&
        !may_be_outranked(next, lane->pipeline->schema);
    return is_likely ? next : NULL;
}

/* Each new entry is visited in its turn, so they come out wave by wave. */
static void add_waves(struct lane_batch *batch, uint32_t most_entries)
{
    struct batch *sent = &batch->batch;
    size_t bytes = 0;
    for (uint32_t i = 0; i < sent->count; i++) {
        bytes += sent->entries[i].item->source_size;
    }
    for (uint32_t i = 0;
         i < sent->count && sent->count < most_entries && bytes < TUNING_BATCH_BYTES; i++) {
        const struct item *follower = follower_of(batch->lane, &sent->entries[i]);
        if (follower != NULL) {
            unit_move(follower->unit, UNIT_BATCHED, batch->units.previous);
            batch_add_entries(batch, follower->unit);
            sent->entries[sent->count - 1].wave = sent->entries[i].wave + 1;
            sent->entries[sent->count - 1].follows = i;
            bytes += follower->source_size;
        }
    }
}

void followers_add(struct lane_batch *batch, uint32_t most_entries)
{
    const struct lane *lane = batch->lane;
    const struct schema *schema = lane->pipeline->schema;
    if (!schema->exact_key || schema->writes_alone) {
        return;
    }
    for (uint32_t i = 0; i < batch->batch.count && schema->version != NO_FIELD; i++) {
        add_rivals(batch, i);
    }
    if (schema->repeats_keys && batch->batch.count < most_entries &&
        tuning_allows_waves(&lane->tuning, lane_now_us(lane))) {
        add_waves(batch, most_entries);
    }
}

bool followers_send_back(struct lane_batch *batch)
{
    struct batch *sent = &batch->batch;
    bool had_any = false;
    LIST_EACH (link, &batch->units) {
        if (unit_of(link)->awaited_keys > 0) {
            unit_move(unit_of(link), UNIT_WAITING, NULL);
            had_any = true;
        }
    }
    while (sent->entries[sent->count - 1].wave > 0) {
        sent->count--;
        tuning_note_lost_waves(&batch->lane->tuning, lane_now_us(batch->lane));
    }
    return had_any;
}
