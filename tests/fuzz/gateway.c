#include "tests/fuzz/gateway.h"

#include <assert.h>
#include <unistr.h>

#include "proto/json/write.h"
#include "proto/protobuf/write.h"
#include "server/core/batch/handler.h"
#include "server/core/core.h"

#define FIELD(label, kind, ...)                                                         \
    {                                                                                   \
        .name = {label, sizeof(label) - 1}, .type = FIELD_##kind, .column = (label),    \
        .sql_type = #kind, .input = true, .output = true, .nullable = true, __VA_ARGS__ \
    }

static const struct field fields[] = {
    FIELD("id", INTEGER, .lowest = INT32_MIN, .highest = INT32_MAX, .min = "1"),
    FIELD("u", UUID, ),
    FIELD("v", INTEGER, .lowest = INT64_MIN, .highest = INT64_MAX),
    FIELD("b", BOOLEAN, ),
    FIELD("d", DECIMAL, .min = "-1.5", .max = "1000000"),
    FIELD("s", TEXT, ),
    FIELD("y", BYTES, ),
    FIELD("j", JSON, ),
    FIELD("a", ARRAY, ),
    FIELD("ts", TIMESTAMP, ),
    FIELD("dt", DATE, ),
    FIELD("x", OTHER, ),
};

#define SCHEMA(...)                                                                        \
    {                                                                                      \
        .source = "", .fields = fields, .field_count = COUNT_OF(fields), .readable = true, \
        __VA_ARGS__                                                                        \
    }
#define SETTINGS(...)                                                                \
    {                                                                                \
        .batch_size = 4, .max_concurrency = 2, .capacity = 8, .timeout_us = 1000000, \
        .deduplicate = true, __VA_ARGS__                                             \
    }

static char *partition_fields[] = {"id"};

static const struct {
    struct pipeline_settings settings;
    struct schema schema;
} pipelines[] = {
    {SETTINGS(.name = "t"),
     SCHEMA(.key_count = 1, .version = 2, .exact_key = true, .writable = true)},
    {SETTINGS(.name = "o", .partition_by = {partition_fields, 1}, .max_delay_us = 10),
     SCHEMA(.key_count = 2, .version = NO_FIELD, .writable = true)},
    {SETTINGS(.name = "q", .when_full = WHEN_FULL_FAIL),
     SCHEMA(.kind = SCHEMA_QUERY, .key_count = 1, .version = NO_FIELD, .many = true)},
};

/* Asserts what the database's side relies on. */
static struct carpool_value checked_value(const struct cell *cell)
{
    assert(cell->field < COUNT_OF(fields));
    const struct field *field = &fields[cell->field];
    const enum carpool_type type = field_type_in_answers(field->type);
    if (cell->form == CELL_NULL) {
        return (struct carpool_value){.type = CARPOOL_NULL};
    }
    assert((cell->form == CELL_INTEGER) == value_is_integral(type));
    if (cell->form == CELL_INTEGER) {
        assert(type == CARPOOL_BOOLEAN ||
               (cell->integer >= field->lowest && cell->integer <= field->highest));
        return (struct carpool_value){.type = type, .integer = cell->integer};
    }
    if (type != CARPOOL_BYTES && cell->size > 0) {
        assert(u8_check((const uint8_t *)cell->bytes, cell->size) == NULL);
        assert(memchr(cell->bytes, '\0', cell->size) == NULL);
    }
    return (struct carpool_value){.type = type, .text = cell_text(cell)};
}

static void echo(struct batch *batch, struct entry *entry)
{
    const struct item *item = entry->item;
    const size_t start = batch_begin_row(batch, entry);
    for (const struct cell *cell = item->cells; cell < item->cells + item->cell_count; cell++) {
        const struct carpool_value value = checked_value(cell);
        assert(cell == item->cells || cell[-1].field < cell->field);
        row_put_field(&batch->rows, fields[cell->field].name, &value);
    }
    const bool fits = batch_end_row(batch, entry, start);
    assert(fits);
    entry->status = CARPOOL_OK;
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)handler;
    (void)kind;
    (void)aside;
    return true;
}

static void start(struct handler *handler, struct batch *batch)
{
    (void)handler;
    for (uint32_t i = 0; i < batch->count && batch->kind != BATCH_IDENTIFY; i++) {
        echo(batch, &batch->entries[i]);
    }
    batch_finish(batch, VERDICT_DONE);
}

static void on_answered(struct origin *origin, struct call *call)
{
    (void)origin;
    struct buffer *answer = call->context;
    assert(answer->size == 0);
    call_put_answer(call, answer);
}

static void run_core(struct call *call)
{
    struct core *core = core_new();
    struct handler handlers[COUNT_OF(pipelines)];
    for (size_t i = 0; i < COUNT_OF(pipelines); i++) {
        handlers[i] = (struct handler){.has_room = has_room, .start = start};
        const char *mistake =
            core_add_pipeline(core, &pipelines[i].settings, &pipelines[i].schema, &handlers[i]);
        assert(mistake == NULL);
    }
    struct origin origin = {.answered = on_answered};
    core_submit(core, call, &origin);
    for (int64_t now_us = 0; !core_is_idle(core); now_us += 10) {
        assert(now_us < 2000000); /* past every deadline */
        core_set_time(core, now_us);
        core_dispatch(core);
    }
    core_free(core);
}

static void check_answer(const struct request *request, struct carpool_text record)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    const bool is_whole = answer_read(record, &tag, &answer);
    assert(is_whole && tag == request->tag);
    struct buffer message = {0};
    if (request->kind < CARPOOL_KIND_COUNT) {
        protobuf_write_answer(&message, request->kind, tag, &answer);
    }
    uint32_t count = 0;
    for (struct carpool_result result; carpool_results_next(&answer.results, &result);) {
        protobuf_write_result(&message, request->kind, &result);
        count++;
    }
    buffer_free(&message);
    assert(count == answer.result_count && answer.results.size == 0);
    if (answer.outcome.status != CARPOOL_OK) {
        assert(count == 0 && answer.outcome.message.size > 0);
    } else if (request->kind == CARPOOL_QUERY || request->kind == CARPOOL_UPDATE) {
        assert(count == request->item_count);
    }
}

void gateway_ask(struct carpool_text record)
{
    struct buffer answer = {0};
    struct call *call = call_new(record);
    call->context = &answer;
    run_core(call);
    check_answer(&call->request, buffer_text(&answer));
    gateway_show(call->request.kind, buffer_text(&answer));
    call_free(call);
    buffer_free(&answer);
}

void gateway_show(enum carpool_kind kind, struct carpool_text record)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    if (!answer_read(record, &tag, &answer)) {
        return;
    }
    struct buffer out = {0};
    for (struct carpool_result result; carpool_results_next(&answer.results, &result);) {
        if (kind == CARPOOL_DESCRIBE) {
            json_put_description(&out, result.rows);
        } else {
            json_put_result(&out, &answer, &result);
        }
    }
    buffer_free(&out);
}
