#include "client/pending.h"

#include <stdlib.h>

#include "proto/record.h"
#include "proto/text.h"

#define NEXT_USE (UINT64_C(1) << 32)

enum {
    FIRST_CAPACITY = 16,
    MAX_SPARE_BYTES = 16 << 20,
};

void pending_table_init(struct pending_table *table, uint32_t max_calls, size_t max_bytes)
{
    *table = (struct pending_table){.max_calls = max_calls, .max_bytes = max_bytes};
    list_init(&table->free);
}

void pending_table_free(struct pending_table *table)
{
    for (uint32_t i = 0; i < table->size; i++) {
        buffer_free(&table->entries[i]->record);
        free(table->entries[i]);
    }
    free(table->entries);
    buffer_free(&table->scratch);
}

static bool double_capacity(struct pending_table *table)
{
    const uint32_t capacity = table->capacity == 0 ? FIRST_CAPACITY : table->capacity * 2;
    struct pending **entries = reallocarray(table->entries, capacity, sizeof *entries);
    if (entries == NULL) {
        return false;
    }
    table->entries = entries;
    table->capacity = capacity;
    return true;
}

static struct pending *new_entry(struct pending_table *table)
{
    if (table->size == table->max_calls ||
        (table->size == table->capacity && !double_capacity(table))) {
        return NULL;
    }
    struct pending *call = calloc(1, sizeof *call);
    if (call != NULL) {
        list_init(&call->link);
        call->tag = NEXT_USE + table->size;
        table->entries[table->size++] = call;
    }
    return call;
}

static struct pending *take_entry(struct pending_table *table)
{
    if (list_is_empty(&table->free)) {
        return new_entry(table);
    }
    struct pending *call = CONTAINER_OF(table->free.next, struct pending, link);
    list_remove(&call->link);
    table->spare_bytes -= call->record.capacity;
    return call;
}

/* To the front of the list, so that the next call finds it in the CPU's cache. */
static void give_back_entry(struct pending_table *table, struct pending *call)
{
    if (call->record.failed || table->spare_bytes + call->record.capacity > MAX_SPARE_BYTES) {
        buffer_free(&call->record);
    }
    call->record.size = 0;
    call->state = PENDING_FREE;
    table->spare_bytes += call->record.capacity;
    list_insert_after(&table->free, &call->link);
}

/* Asked before each value is copied, so that refusing a huge request costs little. */
static enum carpool_status check_value(const struct buffer *out, const struct carpool_value *value)
{
    if ((unsigned)value->type >= CARPOOL_TYPE_COUNT) {
        return CARPOOL_INVALID;
    }
    const bool has_text = value->type != CARPOOL_NULL && !value_is_integral(value->type);
    const bool too_large = out->size > CARPOOL_MAX_REQUEST_BYTES ||
                           (has_text && value->text.size > CARPOOL_MAX_REQUEST_BYTES);
    return too_large ? CARPOOL_TOO_LARGE : CARPOOL_OK;
}

static enum carpool_status put_row(struct buffer *out, const struct carpool_item *item)
{
    const size_t start = row_begin(out);
    for (size_t i = 0; i < item->field_count; i++) {
        const struct carpool_field *field = &item->fields[i];
        const enum carpool_status status = check_value(out, &field->value);
        if (status != CARPOOL_OK) {
            return status;
        }
        row_put_field(out, field->name, &field->value);
    }
    row_end(out, start);
    return CARPOOL_OK;
}

static enum carpool_status put_item(struct buffer *out, const struct carpool_item *item)
{
    struct request_item head = {.op = item->op, .return_row = item->return_row};
    if (item->expected_version != NULL) {
        const enum carpool_status status = check_value(out, item->expected_version);
        if (status != CARPOOL_OK) {
            return status;
        }
        head.has_expected = true;
        head.expected = *item->expected_version;
    }
    request_put_item(out, &head);
    return put_row(out, item);
}

static struct carpool_text optional_text(const char *string)
{
    return text_of(string == NULL ? "" : string);
}

static enum carpool_status put_request(struct pending *call, const struct carpool_request *request)
{
    struct buffer *out = &call->record;
    const struct request header = {
        .tag = call->tag,
        .kind = request->kind,
        .timeout_ms = call->timeout_ms,
        .item_count = (uint32_t)request->item_count,
        .pipeline = optional_text(request->pipeline),
        .traceparent = optional_text(request->traceparent),
    };
    request_put_header(out, &header);
    for (size_t i = 0; i < request->item_count; i++) {
        const enum carpool_status status = put_item(out, &request->items[i]);
        if (status != CARPOOL_OK) {
            return status;
        }
    }
    return out->size > CARPOOL_MAX_REQUEST_BYTES ? CARPOOL_TOO_LARGE : CARPOOL_OK;
}

/* A lone call always fits: waiting would never make room for it. */
static bool fits(const struct pending_table *table, const struct buffer *record)
{
    return !record->failed &&
           (table->used_bytes == 0 || table->used_bytes + record->size <= table->max_bytes);
}

enum carpool_status pending_add(struct pending_table *table, const struct carpool_request *request,
                                uint32_t timeout_ms, struct pending **added)
{
    if ((unsigned)request->kind >= CARPOOL_KIND_COUNT) {
        return CARPOOL_INVALID;
    }
    if (request->item_count > CARPOOL_MAX_ITEMS) {
        return CARPOOL_TOO_LARGE;
    }
    struct pending *call = take_entry(table);
    if (call == NULL) {
        return CARPOOL_OVERLOADED;
    }
    call->timeout_ms = timeout_ms;
    const enum carpool_status status = put_request(call, request);
    if (status != CARPOOL_OK || !fits(table, &call->record)) {
        give_back_entry(table, call);
        return status == CARPOOL_OK ? CARPOOL_OVERLOADED : status;
    }
    call->state = PENDING_UNSENT;
    call->resends = 0;
    call->is_write = pending_is_write(request);
    table->used_bytes += call->record.size;
    *added = call;
    return CARPOOL_OK;
}

struct pending *pending_find(const struct pending_table *table, uint64_t tag)
{
    const uint32_t place = (uint32_t)tag;
    return place < table->size && table->entries[place]->tag == tag ? table->entries[place] : NULL;
}

void pending_set_timeout(struct pending_table *table, struct pending *call, uint32_t timeout_ms)
{
    struct request header;
    if (timeout_ms >= call->timeout_ms || !request_read(buffer_text(&call->record), &header)) {
        return;
    }
    header.timeout_ms = timeout_ms;
    buffer_clear(&table->scratch);
    request_put_header(&table->scratch, &header);
    if (!table->scratch.failed) {
        buffer_patch(&call->record, 0, table->scratch.data, table->scratch.size);
        call->timeout_ms = timeout_ms;
    }
}

void pending_remove(struct pending_table *table, struct pending *call)
{
    list_remove(&call->link);
    call->tag += NEXT_USE;
    table->used_bytes -= call->record.size;
    give_back_entry(table, call);
}
