#include "client/c/calls/pending.h"

#include <stdlib.h>

#include "client/c/calls/encode.h"
#include "proto/record/record.h"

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
    if (table->size == table->capacity && !double_capacity(table)) {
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
    if (call->message_ids.data != NULL || call->message_ids.failed) {
        buffer_free(&call->message_ids);
    }
    call->record.size = 0;
    call->state = PENDING_FREE;
    table->spare_bytes += call->record.capacity;
    list_insert_after(&table->free, &call->link);
}

/* The ledger keeps a producer's write from running twice. */
static enum effect effect_of(const struct carpool_request *request, const char *clients_name)
{
    const bool is_numbered =
        request->kind == CARPOOL_UPDATE && encode_producer(request, clients_name).size > 0;
    return is_numbered ? EFFECT_ONCE : kind_effect(request->kind);
}

/* A lone call always fits: waiting would never make room for it. */
static bool fits(const struct pending_table *table, const struct pending *call)
{
    return !call->record.failed && !call->message_ids.failed &&
           (call->is_own || table->used_bytes == 0 ||
            table->used_bytes + call->record.size <= table->max_bytes);
}

static void begin_call(struct pending *call, const struct carpool_request *request,
                       struct pending_terms terms)
{
    call->state = PENDING_UNSENT;
    call->timeout_ms = terms.timeout_ms;
    call->kind = request->kind;
    call->effect = effect_of(request, terms.producer);
    call->unnumbered_count = 0;
    call->resends = 0;
    call->is_in_doubt = false;
    call->is_own = terms.is_own;
}

enum carpool_status pending_add(struct pending_table *table, const struct carpool_request *request,
                                struct pending_terms terms, struct pending **added)
{
    if ((unsigned)request->kind >= CARPOOL_KIND_COUNT) {
        return CARPOOL_INVALID;
    }
    if (request->item_count > CARPOOL_MAX_ITEMS) {
        return CARPOOL_TOO_LARGE;
    }
    const bool has_room = terms.is_own || table->used_count < table->max_calls;
    struct pending *call = has_room ? take_entry(table) : NULL;
    if (call == NULL) {
        return CARPOOL_OVERLOADED;
    }
    begin_call(call, request, terms);
    const enum carpool_status status = encode_request(call, request, terms.producer);
    if (status != CARPOOL_OK || !fits(table, call)) {
        give_back_entry(table, call);
        return status == CARPOOL_OK ? CARPOOL_OVERLOADED : status;
    }
    if (!call->is_own) {
        table->used_count++;
        table->used_bytes += call->record.size;
    }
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
    if (!call->is_own) {
        table->used_count--;
        table->used_bytes -= call->record.size;
    }
    give_back_entry(table, call);
}
