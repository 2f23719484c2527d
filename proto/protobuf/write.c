/* Writes the wire format straight from the record. Packing with protobuf-c would first build a
 * tree many times the record's size, then walk it twice.
 *
 * Request, Reply and Outcome each stand for several messages that number their fields alike. */
#include "proto/protobuf/write.h"

#include <assert.h>

#include "carpool.numbers.h"
#include "carpool.pb-c.h"
#include "proto/base/text.h"
#include "proto/protobuf/wire.h"

static const uint8_t VALUE_NUMBERS[CARPOOL_TYPE_COUNT] = {
    [CARPOOL_NULL] = NUMBER(Field, is_null),    [CARPOOL_INTEGER] = NUMBER(Field, integer),
    [CARPOOL_BOOLEAN] = NUMBER(Field, boolean), [CARPOOL_DECIMAL] = NUMBER(Field, decimal),
    [CARPOOL_TEXT] = NUMBER(Field, text),       [CARPOOL_BYTES] = NUMBER(Field, binary),
    [CARPOOL_JSON] = NUMBER(Field, json),
};

/* Rows. */

static inline void put_value(struct buffer *out, unsigned number, const struct carpool_value *value)
{
    if (value->type == CARPOOL_NULL) {
        put_number(out, number, true);
    } else if (value_is_integral(value->type)) {
        put_number(out, number, (uint64_t)value->integer);
    } else {
        put_text(out, number, value->text);
    }
}

/* False if the row is broken. */
static bool put_fields(struct buffer *out, unsigned number, struct carpool_row row)
{
    struct carpool_field field;
    while (row.size > 0) {
        if (!carpool_row_next(&row, &field)) {
            return false;
        }
        const size_t start = begin_message(out, number);
        put_text_unless_empty(out, NUMBER(Field, name), field.name);
        put_value(out, VALUE_NUMBERS[field.value.type], &field.value);
        end_message(out, start);
    }
    return true;
}

static bool put_row(struct buffer *out, unsigned number, struct carpool_row row)
{
    const size_t start = begin_message(out, number);
    const bool whole = put_fields(out, NUMBER(Row, fields), row);
    end_message(out, start);
    return whole;
}

/* Requests. */

static bool put_key(struct buffer *out, const struct request_item *item)
{
    return put_row(out, NUMBER(Request, keys), item->row);
}

static bool put_expected(struct buffer *out, const struct carpool_value *version)
{
    if (version->type == CARPOOL_INTEGER) {
        put_value(out, NUMBER(Write, expected_version), version);
        return true;
    }
    put_text(out, NUMBER(Write, expected_version_text), version->text);
    return version->type == CARPOOL_TEXT || version->type == CARPOOL_DECIMAL;
}

static bool put_write(struct buffer *out, const struct request_item *item)
{
    const size_t start = begin_message(out, NUMBER(Request, writes));
    const bool whole = put_fields(out, NUMBER(Write, fields), item->row) &&
                       (!item->has_expected || put_expected(out, &item->expected));
    put_number_unless_zero(out, NUMBER(Write, op), item->op);
    put_number_unless_zero(out, NUMBER(Write, return_row), item->return_row);
    if (item->has_sequence) {
        put_number(out, NUMBER(Write, sequence), (uint64_t)item->sequence);
    }
    end_message(out, start);
    return whole;
}

static bool put_max_delay(struct buffer *out, const struct request_item *item)
{
    struct carpool_value value;
    if (carpool_row_find(item->row, "partition", &value)) {
        if (value.type != CARPOOL_TEXT) {
            return false;
        }
        put_value(out, NUMBER(Request, partition), &value);
    }
    if (!carpool_row_find(item->row, "delay_us", &value)) {
        return false;
    }
    if (value.type == CARPOOL_INTEGER) {
        put_value(out, NUMBER(Request, delay_us), &value);
    }
    return value.type == CARPOOL_INTEGER || value.type == CARPOOL_NULL;
}

static bool put_count(struct buffer *out, const struct request_item *item)
{
    struct carpool_value count;
    if (!carpool_row_find(item->row, "count", &count) || count.type != CARPOOL_INTEGER) {
        return false;
    }
    put_value(out, NUMBER(Request, count), &count);
    return true;
}

static bool put_input(struct buffer *out, const struct request_item *item)
{
    return put_fields(out, NUMBER(Request, input), item->row);
}

struct form {
    uint32_t min_items;
    uint32_t max_items;
    bool (*put_item)(struct buffer *out, const struct request_item *item);
};

static const struct form query_form = {0, UINT32_MAX, put_key};
static const struct form eviction_form = {0, UINT32_MAX, put_key};
static const struct form update_form = {0, UINT32_MAX, put_write};
static const struct form max_delay_form = {1, 1, put_max_delay};
static const struct form reservation_form = {1, 1, put_count};
static const struct form submission_form = {1, 1, put_input};
static const struct form import_step_form = {1, 1, put_input};
static const struct form describe_form = {0};
static const struct form job_form = {0};

#define KIND(kind, method, list, shape, reply) \
    [CARPOOL_##kind] = {&shape##_form, NUMBER(StreamRequest, list), PROTOBUF_##reply},

static const struct {
    const struct form *form;
    unsigned list_number;
    enum protobuf_reply reply;
} KINDS[CARPOOL_KIND_COUNT] = {PROTOBUF_KINDS(KIND)};

static bool put_items(struct buffer *out, const struct form *form, const struct request *request)
{
    if (request->item_count < form->min_items || request->item_count > form->max_items) {
        return false;
    }
    struct carpool_text items = request->items;
    for (uint32_t i = 0; i < request->item_count; i++) {
        struct request_item item;
        if (!request_next_item(&items, &item) || !form->put_item(out, &item)) {
            return false;
        }
    }
    return items.size == 0;
}

bool protobuf_write_stream_request(struct buffer *out, struct carpool_text record)
{
    struct request request;
    if (!request_read(record, &request) || request.kind >= CARPOOL_KIND_COUNT) {
        return false;
    }
    const size_t size_before = out->size;
    const size_t start = begin_message(out, KINDS[request.kind].list_number);
    put_text_unless_empty(out, NUMBER(Request, pipeline), request.pipeline);
    put_number_unless_zero(out, NUMBER(Request, tag), request.tag);
    put_number_unless_zero(out, NUMBER(Request, timeout_ms), request.timeout_ms);
    put_text_unless_empty(out, NUMBER(Request, traceparent), request.traceparent);
    put_text_unless_empty(out, NUMBER(Request, producer), request.producer);
    put_text_unless_empty(out, NUMBER(Request, job), request.job);
    put_number_unless_zero(out, NUMBER(Request, bypass_cache), request.bypass_cache);
    if (!put_items(out, KINDS[request.kind].form, &request)) {
        out->size = size_before;
        return false;
    }
    end_message(out, start);
    return true;
}

/* Answers. */

static void put_outcome(struct buffer *out, const struct carpool_outcome *outcome)
{
    put_number_unless_zero(out, NUMBER(Outcome, status), outcome->status);
    put_text_unless_empty(out, NUMBER(Outcome, message), outcome->message);
    put_text_unless_empty(out, NUMBER(Outcome, field), outcome->field);
    put_text_unless_empty(out, NUMBER(Outcome, sqlstate), outcome->sqlstate);
}

static void put_result(struct buffer *out, struct carpool_result *result)
{
    put_outcome(out, &result->outcome);
    struct carpool_row row;
    while (carpool_rows_next(&result->rows, &row)) {
        const bool whole = put_row(out, NUMBER(Result, rows), row);
        assert(whole);
    }
}

static void put_state(struct buffer *out, struct carpool_text state)
{
    const ProtobufCEnumDescriptor *states = &carpool__v1__ticket__state__descriptor;
    for (unsigned i = 0; i < states->n_values; i++) {
        if (text_equal_in_any_case(state, text_of(states->values[i].name))) {
            put_number(out, NUMBER(Ticket, state), (uint64_t)states->values[i].value);
        }
    }
}

static void put_property(struct buffer *out, unsigned number, struct carpool_row row,
                         const char *name)
{
    struct carpool_value value;
    if (carpool_row_find(row, name, &value) && value.type != CARPOOL_NULL) {
        put_value(out, number, &value);
    }
}

static void put_ticket(struct buffer *out, struct carpool_result *result)
{
    put_outcome(out, &result->outcome);
    struct carpool_row row;
    struct carpool_value state;
    if (carpool_rows_next(&result->rows, &row) && carpool_row_find(row, "state", &state)) {
        put_state(out, state.text);
        put_property(out, NUMBER(Ticket, position), row, "position");
        put_property(out, NUMBER(Ticket, result), row, "result");
        put_property(out, NUMBER(Ticket, error), row, "error");
    }
}

/* A row of a description as a message whose fields have the row's own names. */
static void put_properties(struct buffer *out, const ProtobufCMessageDescriptor *message,
                           struct carpool_row row)
{
    for (unsigned i = 0; i < message->n_fields; i++) {
        put_property(out, message->fields[i].id, row, message->fields[i].name);
    }
}

static void put_pipeline(struct buffer *out, struct carpool_result *result)
{
    struct carpool_row row;
    if (carpool_rows_next(&result->rows, &row)) {
        put_properties(out, &carpool__v1__pipeline__descriptor, row);
    }
    while (carpool_rows_next(&result->rows, &row)) {
        const size_t start = begin_message(out, NUMBER(Pipeline, fields));
        put_properties(out, &carpool__v1__pipeline_field__descriptor, row);
        end_message(out, start);
    }
}

void protobuf_write_answer(struct buffer *out, enum carpool_kind kind, uint64_t tag,
                           const struct carpool_answer *answer)
{
    put_number_unless_zero(out, NUMBER(Reply, tag), tag);
    put_number_unless_zero(out, NUMBER(Reply, status), answer->outcome.status);
    put_text_unless_empty(out, NUMBER(Reply, message), answer->outcome.message);
    put_text_unless_empty(out, NUMBER(Reply, sqlstate), answer->outcome.sqlstate);
    if (KINDS[kind].reply == PROTOBUF_ANSWER) {
        put_number_unless_zero(out, NUMBER(Answer, bare), answer->bare);
        put_number_unless_zero(out, NUMBER(Answer, many), answer->many);
    }
}

void protobuf_write_result(struct buffer *out, enum carpool_kind kind,
                           struct carpool_result *result)
{
    size_t start = 0;
    if (KINDS[kind].reply == PROTOBUF_ANSWER) {
        start = begin_message(out, NUMBER(Answer, results));
        put_result(out, result);
    } else if (KINDS[kind].reply == PROTOBUF_JOB_ANSWER) {
        start = begin_message(out, NUMBER(JobAnswer, ticket));
        put_ticket(out, result);
    } else {
        start = begin_message(out, NUMBER(Description, pipelines));
        put_pipeline(out, result);
    }
    end_message(out, start);
}

size_t protobuf_begin_stream_answer(struct buffer *out, enum carpool_kind kind)
{
    static const uint8_t lists[] = {
        [PROTOBUF_ANSWER] = NUMBER(StreamResponse, answers),
        [PROTOBUF_DESCRIPTION] = NUMBER(StreamResponse, descriptions),
        [PROTOBUF_JOB_ANSWER] = NUMBER(StreamResponse, job_answers),
    };
    return begin_message(out, lists[KINDS[kind].reply]);
}

void protobuf_end_stream_answer(struct buffer *out, size_t start)
{
    end_message(out, start);
}

void protobuf_write_stream_notice(struct buffer *out, enum protobuf_notice notice)
{
    put_number(out, NUMBER(StreamResponse, closing), notice >= PROTOBUF_AGED);
    put_number(out, NUMBER(StreamResponse, stopping), notice == PROTOBUF_STOPPING);
}
