/* Writes the wire format straight from the record. Packing with protobuf-c would first build a
 * tree many times the record's size, then walk it twice. */
#include "proto/protobuf/write.h"

#include <assert.h>

#include "carpool.pb-c.h"
#include "proto/base/text.h"
#include "proto/protobuf/wire.h"

/* Field numbers in carpool.proto. Those of a oneof come from the generated code. */
enum {
    FIELD_NAME = 1,
    ROW_FIELDS = 1, /* in a Write too */
    WRITE_OP = 2,
    WRITE_RETURN_ROW = 3,

    REQUEST_PIPELINE = 1,
    REQUEST_TAG = 2,
    REQUEST_TIMEOUT_MS = 3,
    REQUEST_TRACEPARENT = 4,
    REQUEST_ITEMS = 5, /* or a count, or a job's input */
    REQUEST_PRODUCER = 7,
    REQUEST_JOB = 8,
    REQUEST_BYPASS_CACHE = 9,

    RESULT_STATUS = 1,
    RESULT_ROWS = 2,
    RESULT_MESSAGE = 3,
    RESULT_FIELD = 4,
    RESULT_SQLSTATE = 5,
    TICKET_STATE = 6, /* its outcome is numbered as a Result's */

    ANSWER_TAG = 1, /* these five in a Description and a JobAnswer too */
    ANSWER_STATUS = 2,
    ANSWER_MESSAGE = 3,
    ANSWER_RESULTS = 4,
    ANSWER_SQLSTATE = 7,
    ANSWER_BARE = 5,
    ANSWER_MANY = 6,
    PIPELINE_FIELDS = 15,

    STREAM_CLOSING = 3,
    STREAM_STOPPING = 5,
};

static const uint8_t VALUE_NUMBERS[CARPOOL_TYPE_COUNT] = {
    [CARPOOL_NULL] = CARPOOL__V1__FIELD__VALUE_IS_NULL,
    [CARPOOL_INTEGER] = CARPOOL__V1__FIELD__VALUE_INTEGER,
    [CARPOOL_BOOLEAN] = CARPOOL__V1__FIELD__VALUE_BOOLEAN,
    [CARPOOL_DECIMAL] = CARPOOL__V1__FIELD__VALUE_DECIMAL,
    [CARPOOL_TEXT] = CARPOOL__V1__FIELD__VALUE_TEXT,
    [CARPOOL_BYTES] = CARPOOL__V1__FIELD__VALUE_BINARY,
    [CARPOOL_JSON] = CARPOOL__V1__FIELD__VALUE_JSON,
};

/* Rows. */

static void put_value(struct buffer *out, unsigned number, const struct carpool_value *value)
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
        put_text_unless_empty(out, FIELD_NAME, field.name);
        put_value(out, VALUE_NUMBERS[field.value.type], &field.value);
        end_message(out, start);
    }
    return true;
}

static bool put_row(struct buffer *out, unsigned number, struct carpool_row row)
{
    const size_t start = begin_message(out, number);
    const bool whole = put_fields(out, ROW_FIELDS, row);
    end_message(out, start);
    return whole;
}

/* Requests. */

static bool put_key(struct buffer *out, const struct request_item *item)
{
    return put_row(out, REQUEST_ITEMS, item->row);
}

static bool put_expected(struct buffer *out, const struct carpool_value *version)
{
    if (version->type == CARPOOL_INTEGER) {
        put_value(out, CARPOOL__V1__WRITE__EXPECTED_EXPECTED_VERSION, version);
        return true;
    }
    put_text(out, CARPOOL__V1__WRITE__EXPECTED_EXPECTED_VERSION_TEXT, version->text);
    return version->type == CARPOOL_TEXT || version->type == CARPOOL_DECIMAL;
}

static bool put_write(struct buffer *out, const struct request_item *item)
{
    const size_t start = begin_message(out, REQUEST_ITEMS);
    const bool whole = put_fields(out, ROW_FIELDS, item->row) &&
                       (!item->has_expected || put_expected(out, &item->expected));
    put_number_unless_zero(out, WRITE_OP, item->op);
    put_number_unless_zero(out, WRITE_RETURN_ROW, item->return_row);
    if (item->has_sequence) {
        put_number(out, CARPOOL__V1__WRITE__NUMBERED_SEQUENCE, (uint64_t)item->sequence);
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
        put_value(out, CARPOOL__V1__SET_MAX_DELAY_REQUEST__SCOPE_PARTITION, &value);
    }
    if (!carpool_row_find(item->row, "delay_us", &value)) {
        return false;
    }
    if (value.type == CARPOOL_INTEGER) {
        put_value(out, CARPOOL__V1__SET_MAX_DELAY_REQUEST__DELAY_DELAY_US, &value);
    }
    return value.type == CARPOOL_INTEGER || value.type == CARPOOL_NULL;
}

static bool put_count(struct buffer *out, const struct request_item *item)
{
    struct carpool_value count;
    if (!carpool_row_find(item->row, "count", &count) || count.type != CARPOOL_INTEGER) {
        return false;
    }
    put_value(out, REQUEST_ITEMS, &count);
    return true;
}

static bool put_input(struct buffer *out, const struct request_item *item)
{
    return put_fields(out, REQUEST_ITEMS, item->row);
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

#define KIND(kind, method, list, number, shape, reply) \
    [CARPOOL_##kind] = {&shape##_form, number, PROTOBUF_##reply},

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
    put_text_unless_empty(out, REQUEST_PIPELINE, request.pipeline);
    put_number_unless_zero(out, REQUEST_TAG, request.tag);
    put_number_unless_zero(out, REQUEST_TIMEOUT_MS, request.timeout_ms);
    put_text_unless_empty(out, REQUEST_TRACEPARENT, request.traceparent);
    put_text_unless_empty(out, REQUEST_PRODUCER, request.producer);
    put_text_unless_empty(out, REQUEST_JOB, request.job);
    put_number_unless_zero(out, REQUEST_BYPASS_CACHE, request.bypass_cache);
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
    put_number_unless_zero(out, RESULT_STATUS, outcome->status);
    put_text_unless_empty(out, RESULT_MESSAGE, outcome->message);
    put_text_unless_empty(out, RESULT_FIELD, outcome->field);
    put_text_unless_empty(out, RESULT_SQLSTATE, outcome->sqlstate);
}

static void put_result(struct buffer *out, struct carpool_result *result)
{
    put_outcome(out, &result->outcome);
    struct carpool_row row;
    while (carpool_rows_next(&result->rows, &row)) {
        const bool whole = put_row(out, RESULT_ROWS, row);
        assert(whole);
    }
}

static void put_state(struct buffer *out, struct carpool_text state)
{
    const ProtobufCEnumDescriptor *states = &carpool__v1__ticket__state__descriptor;
    for (unsigned i = 0; i < states->n_values; i++) {
        if (text_equal_in_any_case(state, text_of(states->values[i].name))) {
            put_number(out, TICKET_STATE, (uint64_t)states->values[i].value);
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
        put_property(out, CARPOOL__V1__TICKET__IF_QUEUED_POSITION, row, "position");
        put_property(out, CARPOOL__V1__TICKET__IF_DONE_RESULT, row, "result");
        put_property(out, CARPOOL__V1__TICKET__IF_FAILED_ERROR, row, "error");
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
        const size_t start = begin_message(out, PIPELINE_FIELDS);
        put_properties(out, &carpool__v1__pipeline_field__descriptor, row);
        end_message(out, start);
    }
}

void protobuf_write_answer(struct buffer *out, enum carpool_kind kind, uint64_t tag,
                           const struct carpool_answer *answer)
{
    put_number_unless_zero(out, ANSWER_TAG, tag);
    put_number_unless_zero(out, ANSWER_STATUS, answer->outcome.status);
    put_text_unless_empty(out, ANSWER_MESSAGE, answer->outcome.message);
    put_text_unless_empty(out, ANSWER_SQLSTATE, answer->outcome.sqlstate);
    if (KINDS[kind].reply == PROTOBUF_ANSWER) {
        put_number_unless_zero(out, ANSWER_BARE, answer->bare);
        put_number_unless_zero(out, ANSWER_MANY, answer->many);
    }
}

void protobuf_write_result(struct buffer *out, enum carpool_kind kind,
                           struct carpool_result *result)
{
    const size_t start = begin_message(out, ANSWER_RESULTS);
    if (KINDS[kind].reply == PROTOBUF_ANSWER) {
        put_result(out, result);
    } else if (KINDS[kind].reply == PROTOBUF_JOB_ANSWER) {
        put_ticket(out, result);
    } else {
        put_pipeline(out, result);
    }
    end_message(out, start);
}

size_t protobuf_begin_stream_answer(struct buffer *out, enum carpool_kind kind)
{
    return begin_message(out, KINDS[kind].reply);
}

void protobuf_end_stream_answer(struct buffer *out, size_t start)
{
    end_message(out, start);
}

void protobuf_write_stream_notice(struct buffer *out, enum protobuf_notice notice)
{
    put_number(out, STREAM_CLOSING, notice >= PROTOBUF_AGED);
    put_number(out, STREAM_STOPPING, notice == PROTOBUF_STOPPING);
}
