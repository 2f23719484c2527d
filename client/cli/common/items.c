#include "client/cli/common/items.h"

#include "proto/record/record.h"

static struct carpool_item *first_item(const struct items *items)
{
    return (struct carpool_item *)items->items.data;
}

static size_t item_count(const struct items *items)
{
    return items->items.size / sizeof(struct carpool_item);
}

void items_begin(struct items *items, struct carpool_item item)
{
    item.field_count = 0;
    buffer_append(&items->items, &item, sizeof item);
}

void items_add_field(struct items *items, struct carpool_field field)
{
    if (item_count(items) > 0) {
        buffer_append(&items->fields, &field, sizeof field);
        first_item(items)[item_count(items) - 1].field_count++;
    }
}

void items_add_flat(struct items *items, struct carpool_item item, struct carpool_text flat)
{
    struct request_item next;
    while (request_next_item(&flat, &next)) {
        items_begin(items, item);
        struct carpool_field field;
        while (carpool_row_next(&next.row, &field)) {
            items_add_field(items, field);
        }
    }
}

void items_number(struct items *items, int64_t first)
{
    const size_t count = item_count(items);
    int64_t *sequences = (int64_t *)buffer_extend(&items->sequences, count * sizeof *sequences);
    for (size_t i = 0; sequences != NULL && i < count; i++) {
        sequences[i] = first + (int64_t)i;
        first_item(items)[i].sequence = &sequences[i];
    }
}

bool items_finish(struct items *items, struct carpool_request *request)
{
    if (!buffer_grow(&items->fields, 0) || items->fields.failed || items->items.failed ||
        items->sequences.failed) {
        return false;
    }
    const struct carpool_field *fields = (const struct carpool_field *)items->fields.data;
    for (size_t i = 0; i < item_count(items); i++) {
        first_item(items)[i].fields = fields;
        fields += first_item(items)[i].field_count;
    }
    request->items = first_item(items);
    request->item_count = item_count(items);
    return true;
}

void items_clear(struct items *items)
{
    buffer_clear(&items->items);
    buffer_clear(&items->fields);
    buffer_clear(&items->sequences);
}

void items_free(struct items *items)
{
    buffer_free(&items->items);
    buffer_free(&items->fields);
    buffer_free(&items->sequences);
}
