/* A request's items, built up one field at a time. Starts zeroed. Values are borrowed. */
#pragma once

#include "client/carpool.h"
#include "proto/base/buffer.h"

struct items {
    struct buffer items;
    struct buffer fields;
    struct buffer sequences;
};

/* Starts an item like `item`, but with no fields. */
void items_begin(struct items *items, struct carpool_item item);

/* To the last item. */
void items_add_field(struct items *items, struct carpool_field field);

/* Adds the items that json_read_items wrote, each like `item`. */
void items_add_flat(struct items *items, struct carpool_item item, struct carpool_text flat);

/* Gives the items the sequence numbers from `first` on. */
void items_number(struct items *items, int64_t first);

/* Points `request` at the items, until the next change. False if memory ran out on the way. */
[[nodiscard]] bool items_finish(struct items *items, struct carpool_request *request);

void items_clear(struct items *items);
void items_free(struct items *items);
