#include "server/core/batch/followers.h"

#include "server/core/batch/order.h"
#include "server/core/batch/pipeline.h"
#include "server/core/schema/convert.h"

enum {
    /* Within a transaction, each update of a row has to pass all the versions before it. */
    MOST_WAVES = 64,
    /* After a failure, the lane's batches have one wave for this long. */
    PAUSE_US = 1000 * 1000,
};

/* While the queue holds anything, that may be an earlier write of the list. */
static bool is_next_in_list(const struct item *item)
{
    const struct call *call = item->call;
    return !call->keeps_list_order ||
           (queue_is_empty(&call->lane->queue) &&
            (item == &call->items[call->queued_count] || item[-1].state == ITEM_IN_FLIGHT));
}

/* NULL unless the write behind `item` may join a batch. */
static struct item *next_for_key(const struct pipeline *pipeline, const struct item *item)
{
    struct item *next = order_next_waiting(item);
    const bool may_join = next != NULL && next->generation == pipeline->generation &&
                          !call_is_over(next->call, pipeline->core->now_us) &&
                          is_next_in_list(next);
    return may_join ? next : NULL;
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

static int64_t version_of(const struct item *item, const struct schema *schema)
{
    return item_cell(item, schema->version)->integer;
}

/* Leaves the entry with the highest version among its write and the like ones directly behind. */
static void seat_rivals(struct batch *batch, uint32_t position)
{
    const struct pipeline *pipeline = batch->lane->pipeline;
    const struct schema *schema = pipeline->schema;
    struct entry *entry = &batch->entries[position];
    struct item *rival = next_for_key(pipeline, entry->item);
    if (rival == NULL || !may_be_outranked(entry->item, schema)) {
        return;
    }
    while (rival != NULL && item_compare_fields(rival, entry->item) == 0 &&
           may_be_outranked(rival, schema)) {
        list_append(&batch->items, &rival->link);
        batch_share_seat(batch, rival, position);
        entry->wants_old_version = true;
        if (version_of(rival, schema) > version_of(entry->item, schema)) {
            entry->item = rival;
        }
        rival = next_for_key(pipeline, rival);
    }
}

/* NULL unless the write behind this entry's is likely to change the row as that one leaves it. One
 * that may be outranked does better in the next batch. */
static struct item *follower_of(const struct pipeline *pipeline, const struct entry *entry)
{
    struct item *next = next_for_key(pipeline, entry->item);
    const bool is_likely = next != NULL && !entry->wants_old_version &&
                           entry->wave + 1 < MOST_WAVES && entry->item->op != CARPOOL_DELETE &&
                           next->op != CARPOOL_INSERT && next->expected == NULL &&
                           !may_be_outranked(next, pipeline->schema);
    return is_likely ? next : NULL;
}

static size_t bytes_of(const struct batch *batch)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        bytes += batch->entries[i].item->source_size;
    }
    return bytes;
}

/* Each new entry is visited in its turn, so they come out wave by wave. */
static void seat_waves(struct batch *batch, uint32_t most_entries, size_t most_bytes)
{
    size_t bytes = bytes_of(batch);
    for (uint32_t i = 0; i < batch->count && batch->count < most_entries && bytes < most_bytes;
         i++) {
        struct item *follower = follower_of(batch->lane->pipeline, &batch->entries[i]);
        if (follower != NULL) {
            list_append(&batch->items, &follower->link);
            struct entry *entry = batch_seat(batch, follower);
            entry->wave = batch->entries[i].wave + 1;
            entry->follows = i;
            bytes += follower->source_size;
        }
    }
}

void followers_seat(struct batch *batch, uint32_t most_entries, size_t most_bytes)
{
    const struct lane *lane = batch->lane;
    const struct schema *schema = lane->pipeline->schema;
    if (!schema->exact_key || batch->aside || batch->is_piece || batch->attempts > 0) {
        return;
    }
    batch->version_field = schema->version;
    for (uint32_t i = 0; i < batch->count && schema->version != NO_FIELD; i++) {
        seat_rivals(batch, i);
    }
    if (schema->repeats_keys && batch->count < most_entries &&
        lane->pipeline->core->now_us >= lane->no_waves_until_us) {
        seat_waves(batch, most_entries, most_bytes);
    }
}

/* The batch lists the writes to each key in their order. */
void followers_judge_versions(struct batch *batch)
{
    LIST_EACH (link, &batch->items) {
        struct item *item = item_of(link);
        struct entry *entry = &batch->entries[item->position];
        if (!entry->wants_old_version || entry->status != CARPOOL_OK) {
            continue;
        }
        const int64_t version = item_cell(item, batch->version_field)->integer;
        if (entry->has_old_version && version <= entry->old_version) {
            item->status = CARPOOL_STALE;
        } else {
            entry->has_old_version = true;
            entry->old_version = version;
        }
    }
}

bool followers_send_back(struct batch *batch)
{
    bool had_any = false;
    LIST_EACH (link, &batch->items) {
        struct item *item = item_of(link);
        if (item->key_count > 0 && !item->holds_key) {
            list_remove(link);
            item->state = ITEM_BEHIND;
            had_any = true;
        }
    }
    while (batch->entries[batch->count - 1].wave > 0) {
        batch->count--;
        batch->lane->no_waves_until_us = batch->lane->pipeline->core->now_us + PAUSE_US;
    }
    return had_any;
}
