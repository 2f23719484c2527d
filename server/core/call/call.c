#include "server/core/call/call.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/call/item.h"

enum {
    SMALLEST_ITEM_BYTES = 6,
    /* Enough for a small item's cells, unit and answer, so that its call is one allocation. */
    SPARE_BYTES = 144,
    /* Rows this small are in proportion to their call, which its door counts. */
    UNPOOLED_ROW_BYTES = 512,
    /* Past this, only small answers get their rows. */
    POOL_FULL_BYTES = 256 << 20,
    SMALL_ANSWER_BYTES = 32 << 10,
    POOL_SPENT_BYTES = 384 << 20,
};

/* A short request can ask for a large row, and one trip to the database answers any number of them,
 * all before a door sees the first. Only the engine adds to this; a call is freed on any thread. */
static atomic_size_t pool_bytes;

static struct carpool_outcome broken(void)
{
    return outcome_of(CARPOOL_INVALID, "the request record is broken");
}

static struct carpool_outcome check_header(struct carpool_text record, struct request *request)
{
    if (!request_read(record, request)) {
        return broken();
    }
    if (request->item_count > CARPOOL_MAX_ITEMS) {
        return outcome_of(CARPOOL_TOO_LARGE, "a list holds at most 100000 items");
    }
    if (request->item_count > request->items.size / SMALLEST_ITEM_BYTES) {
        return broken();
    }
    return (struct carpool_outcome){.status = CARPOOL_OK};
}

static bool find_items(struct call *call)
{
    /* Member by member: one wide load would wait for the two stores just made. */
    struct carpool_text rest = {call->request.items.data, call->request.items.size};
    for (uint32_t i = 0; i < call->item_count; i++) {
        const char *source = rest.data;
        struct request_item skipped;
        if (!request_next_item(&rest, &skipped)) {
            return false;
        }
        struct item *item = &call->items[i];
        *item = (struct item){
            .call = call,
            .source = source,
            .source_size = (uint32_t)(rest.data - source),
        };
    }
    return rest.size == 0;
}

struct call *call_new(struct carpool_text record)
{
    /* The record may lie in memory that its sender can still change, so only the copy is read. */
    const size_t first_bytes = sizeof(struct item) + SPARE_BYTES;
    struct call *call = memory_resize(NULL, sizeof *call + first_bytes + record.size);
    char *first = (char *)(call + 1);
    char *copy = first + first_bytes;
    if (record.size > 0) {
        memcpy(copy, record.data, record.size);
    }
    *call = (struct call){.arena = {.next = first, .left_bytes = first_bytes}};
    list_init(&call->link);

    call->outcome = check_header((struct carpool_text){copy, record.size}, &call->request);
    if (call->outcome.status == CARPOOL_OK) {
        call->item_count = call->request.item_count;
        call->items = arena_take(&call->arena, call->item_count * sizeof(struct item));
        if (!find_items(call)) {
            call->outcome = broken();
            call->item_count = 0;
        }
    }
    call->size_bytes = sizeof *call + record.size + call->item_count * first_bytes;
    return call;
}

static bool pool_affords(const struct call *call, size_t size_bytes)
{
    const bool is_small = call->answer_bytes + size_bytes <= SMALL_ANSWER_BYTES;
    return atomic_load_explicit(&pool_bytes, memory_order_relaxed) + size_bytes <=
           (is_small ? POOL_SPENT_BYTES : POOL_FULL_BYTES);
}

enum carpool_status call_claim_rows(struct call *call, size_t size_bytes)
{
    if (call->answer_bytes + size_bytes > CARPOOL_MAX_ANSWER_BYTES) {
        return CARPOOL_TOO_LARGE;
    }
    if (size_bytes > UNPOOLED_ROW_BYTES) {
        if (!pool_affords(call, size_bytes)) {
            return CARPOOL_OVERLOADED;
        }
        atomic_fetch_add_explicit(&pool_bytes, size_bytes, memory_order_relaxed);
        call->pooled_bytes += size_bytes;
    }
    call->answer_bytes += size_bytes;
    return CARPOOL_OK;
}

struct buffer *call_prepare_answer(struct call *call)
{
    call->prepared = arena_take(&call->arena, sizeof *call->prepared);
    *call->prepared = (struct buffer){0};
    return call->prepared;
}

struct call_reader call_read_answer(const struct call *call)
{
    struct call_reader reader = {.answer.outcome = call->outcome};
    if (call->outcome.status != CARPOOL_OK) {
        return reader;
    }
    if (call->prepared != NULL) {
        uint64_t tag = 0;
        [[maybe_unused]] const bool is_whole =
            answer_read(buffer_text(call->prepared), &tag, &reader.answer);
        assert(is_whole);
        return reader;
    }
    reader.answer.bare = call->bare;
    reader.answer.many = call->many;
    reader.answer.result_count = call->item_count;
    reader.next_item = call->items;
    reader.items_left = call->item_count;
    return reader;
}

static struct carpool_result result_of(const struct item *item)
{
    struct carpool_result result = {.outcome.status = item->status, .rows = item->rows};
    if (item->details != NULL) {
        result.outcome = *item->details;
    }
    return result;
}

bool call_next_result(struct call_reader *reader, struct carpool_result *result)
{
    if (reader->items_left == 0) {
        return reader->answer.results.size > 0 &&
               carpool_results_next(&reader->answer.results, result);
    }
    reader->items_left--;
    *result = result_of(reader->next_item++);
    return true;
}

void call_put_answer(const struct call *call, struct buffer *out)
{
    const bool has_results = call->outcome.status == CARPOOL_OK;
    if (has_results && call->prepared != NULL) {
        buffer_append(out, call->prepared->data, call->prepared->size);
        return;
    }
    const struct carpool_answer answer = {
        .outcome = call->outcome,
        .bare = call->bare,
        .many = call->many,
        .result_count = has_results ? call->item_count : 0,
    };
    answer_put_header(out, call->request.tag, &answer);
    for (uint32_t i = 0; i < answer.result_count; i++) {
        const struct carpool_result result = result_of(&call->items[i]);
        answer_put_result(out, &result);
    }
}

void call_drop_rows(struct call *call)
{
    static const char why[] = "the server is short of memory, so this item's rows are left out";
    static const struct carpool_outcome without_rows = {.message = {why, sizeof why - 1}};
    for (uint32_t i = 0; i < call->item_count; i++) {
        struct item *item = &call->items[i];
        if (item->rows.size > 0 && item->status == CARPOOL_OK) {
            item->details = &without_rows;
        }
        item->rows.size = 0;
    }
}

void call_free(struct call *call)
{
    if (call->pooled_bytes > 0) {
        atomic_fetch_sub_explicit(&pool_bytes, call->pooled_bytes, memory_order_relaxed);
    }
    if (call->prepared != NULL) {
        buffer_free(call->prepared);
    }
    arena_free(&call->arena);
    free(call);
}
