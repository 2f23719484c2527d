#include "server/core/followers.h"

#include "server/core/order.h"
#include "server/core/pipeline.h"

enum {
    /* Within a transaction, each update of a row has to pass all the versions before it. */
    MOST_WAVES = 64,
    /* After a failure, the lane goes without followers for this long. */
    PAUSE_US = 1000 * 1000,
};

static bool may_take_followers(const struct batch *batch)
{
    const struct lane *lane = batch->lane;
    const struct pipeline *pipeline = lane->pipeline;
    return pipeline->schema->repeats_keys && pipeline->schema->exact_key && !batch->aside &&
           !batch->is_piece && batch->attempts == 0 &&
           pipeline->core->now_us >= lane->no_followers_until_us;
}

static size_t bytes_of(const struct batch *batch)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        bytes += batch->entries[i].item->source_size;
    }
    return bytes;
}

/* NULL unless the write behind this entry's may join the batch. */
static struct item *follower_of(const struct batch *batch, const struct entry *entry)
{
    const struct pipeline *pipeline = batch->lane->pipeline;
    struct item *next = order_likely_follower(entry->item, pipeline->schema);
    const bool may_join = next != NULL && entry->wave + 1 < MOST_WAVES &&
                          next->generation == pipeline->generation &&
                          !call_is_over(next->call, pipeline->core->now_us);
    return may_join ? next : NULL;
}

/* Each new entry is visited in its turn, so they come out wave by wave. */
void followers_seat(struct batch *batch, uint32_t most_items, size_t most_bytes)
{
    if (!may_take_followers(batch)) {
        return;
    }
    size_t bytes = bytes_of(batch);
    for (uint32_t i = 0; i < batch->count && batch->count < most_items && bytes < most_bytes; i++) {
        struct item *follower = follower_of(batch, &batch->entries[i]);
        if (follower != NULL) {
            list_append(&batch->items, &follower->link);
            batch_seat(batch, follower)->wave = batch->entries[i].wave + 1;
            bytes += follower->source_size;
        }
    }
}

bool followers_send_back(struct batch *batch)
{
    const uint32_t count = batch->count;
    while (batch->entries[batch->count - 1].wave > 0) {
        struct item *follower = batch->entries[--batch->count].item;
        list_remove(&follower->link);
        follower->state = ITEM_BEHIND;
    }
    if (batch->count < count) {
        batch->lane->no_followers_until_us = batch->lane->pipeline->core->now_us + PAUSE_US;
    }
    return batch->count < count;
}
