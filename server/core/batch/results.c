/* From the rows that a handler puts into a batch to the answers of its items. */
#include "server/base/memory.h"
#include "server/core/batch/batch.h"

size_t batch_begin_row(struct batch *batch, const struct entry *entry)
{
    const uint32_t position = (uint32_t)(entry - batch->entries);
    buffer_append(&batch->rows, &position, sizeof position);
    return row_begin(&batch->rows);
}

bool batch_end_row(struct batch *batch, struct entry *entry, size_t start)
{
    row_end(&batch->rows, start);
    memory_require(!batch->rows.failed);
    entry->row_count++;
    entry->row_bytes += sizeof(uint32_t) + batch->rows.size - start;
    return batch->rows.size <= CARPOOL_MAX_ANSWER_BYTES;
}

void batch_clear_rows(struct batch *batch)
{
    buffer_clear(&batch->rows);
    for (uint32_t i = 0; i < batch->count; i++) {
        batch->entries[i].row_count = 0;
        batch->entries[i].row_bytes = 0;
    }
}

/* A write has happened by now, so it stays OK and goes without its row. */
static void refuse_rows(struct item *item, enum carpool_status reason)
{
    const bool is_read = item->call->request.kind == CARPOOL_QUERY;
    const struct carpool_outcome outcome = {
        .status = is_read ? reason : item->status,
        .message = text_of(
            reason == CARPOOL_TOO_LARGE
                ? "the answer would pass 64 MiB, so this item's rows are left out"
                : "too many large answers are on their way, so this item's rows are left out"),
    };
    item_set_outcome(item, &outcome);
}

/* Sets aside room for the item's rows, and leaves `rows.size` at 0. */
static void prepare(struct item *item, const struct entry *entry)
{
    struct call *call = item->call;
    item->status = entry->status;
    if (entry->message != NULL) {
        item_set_outcome(item, &(struct carpool_outcome){.status = entry->status,
                                                         .message = text_of(entry->message)});
    }
    if (entry->row_bytes == 0 || entry->status != CARPOOL_OK) {
        return;
    }
    const enum carpool_status room = call_claim_rows(call, entry->row_bytes);
    if (room != CARPOOL_OK) {
        refuse_rows(item, room);
        return;
    }
    item->rows.data = arena_take(&call->arena, entry->row_bytes);
}

static void add_row(struct item *item, struct carpool_text row)
{
    if (item->rows.data != NULL) {
        memcpy((char *)item->rows.data + item->rows.size, row.data, row.size);
        item->rows.size += row.size;
    }
}

static void copy_rows(const struct batch *batch)
{
    struct carpool_text rest = buffer_text(&batch->rows);
    uint32_t position = 0;
    struct carpool_text fields;
    while (wire_take(&rest, &position, sizeof position) && wire_take_text(&rest, &fields)) {
        const struct carpool_text row = {fields.data - sizeof(uint32_t),
                                         fields.size + sizeof(uint32_t)};
        struct item *first = batch->entries[position].item;
        add_row(first, row);
        for (struct unit *other = batch->kind == BATCH_READ ? first->unit->next_reader : NULL;
             other != NULL; other = other->next_reader) {
            add_row(other->items, row);
        }
    }
}

/* For the upserts that share an entry, one after another in their order. */
static void judge_version(const struct unit *unit, struct entry *entry)
{
    if (entry->has_old_version && unit->version <= entry->old_version) {
        unit->items->status = CARPOOL_STALE;
    } else {
        entry->has_old_version = true;
        entry->old_version = unit->version;
    }
}

/* The read that has the entry comes first in the batch. */
static void link_reader(struct unit *unit, struct unit *first)
{
    unit->next_reader = unit != first ? first->next_reader : NULL;
    if (unit != first) {
        first->next_reader = unit;
    }
}

void results_share_out(struct lane_batch *batch)
{
    LIST_EACH (link, &batch->units) {
        struct unit *unit = unit_of(link);
        struct entry *entries = &batch->batch.entries[unit->position];
        for (uint32_t i = 0; i < unit->count; i++) {
            prepare(&unit->items[i], &entries[i]);
        }
        if (batch->batch.kind == BATCH_READ) {
            link_reader(unit, entries->item->unit);
        } else if (entries->wants_old_version && entries->status == CARPOOL_OK) {
            judge_version(unit, entries);
        }
    }
    copy_rows(&batch->batch);
}
