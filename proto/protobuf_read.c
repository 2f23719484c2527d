#include "proto/protobuf_read.h"

#include <assert.h>

#include "carpool.pb-c.h"
#include "proto/text.h"

#define SAME_STATUS(name, ...) \
    static_assert((int)CARPOOL_##name == (int)CARPOOL__V1__STATUS__##name, #name);
#define SAME_OP(name, ...) \
    static_assert((int)CARPOOL_##name == (int)CARPOOL__V1__OP__##name, #name);

CARPOOL_STATUSES(SAME_STATUS)
CARPOOL_OPS(SAME_OP)

/* The densest legal message is all one-letter fields: 7 bytes each, and up to 144 unpacked. */
static const size_t UNPACKED_BYTES_PER_BYTE = 24;

static const char NO_VALUE[] = "a field has no value: set one, or set is_null to true";

static void *unpack(struct protobuf_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                    struct carpool_text message, size_t limit_bytes,
                    struct carpool_outcome *outcome)
{
    void *unpacked =
        protobuf_arena_unpack(arena, descriptor, message, limit_bytes * UNPACKED_BYTES_PER_BYTE);
    if (unpacked != NULL) {
        *outcome = (struct carpool_outcome){.status = CARPOOL_OK};
    } else if (arena->exhausted) {
        *outcome = outcome_of(CARPOOL_TOO_LARGE, "the message has too many parts; split it");
    } else {
        *outcome = outcome_of(CARPOOL_INVALID, "the message is not the protobuf that this method "
                                               "takes; generate it from carpool.proto");
    }
    return unpacked;
}

static struct carpool_value integer_value(enum carpool_type type, int64_t integer)
{
    return (struct carpool_value){.type = type, .integer = integer};
}

static struct carpool_value text_value(enum carpool_type type, ProtobufCBinaryData bytes)
{
    return (struct carpool_value){.type = type, .text = protobuf_text(bytes)};
}

static bool read_value(const Carpool__V1__Field *field, struct carpool_value *value)
{
    switch (field->value_case) {
    case CARPOOL__V1__FIELD__VALUE_INTEGER:
        *value = integer_value(CARPOOL_INTEGER, field->integer);
        return true;
    case CARPOOL__V1__FIELD__VALUE_BOOLEAN:
        *value = integer_value(CARPOOL_BOOLEAN, field->boolean != 0);
        return true;
    case CARPOOL__V1__FIELD__VALUE_DECIMAL:
        *value = text_value(CARPOOL_DECIMAL, field->decimal);
        return true;
    case CARPOOL__V1__FIELD__VALUE_TEXT:
        *value = text_value(CARPOOL_TEXT, field->text);
        return true;
    case CARPOOL__V1__FIELD__VALUE_BINARY:
        *value = text_value(CARPOOL_BYTES, field->binary);
        return true;
    case CARPOOL__V1__FIELD__VALUE_JSON:
        *value = text_value(CARPOOL_JSON, field->json);
        return true;
    case CARPOOL__V1__FIELD__VALUE_IS_NULL:
        *value = (struct carpool_value){.type = CARPOOL_NULL};
        return field->is_null != 0;
    default:
        return false;
    }
}

/* Like every `put` here that returns a bool: false if a field has no value. */
static bool put_row(struct buffer *out, Carpool__V1__Field *const *fields, size_t count)
{
    const size_t start = row_begin(out);
    for (size_t i = 0; i < count; i++) {
        struct carpool_value value;
        if (!read_value(fields[i], &value)) {
            return false;
        }
        row_put_field(out, protobuf_text(fields[i]->name), &value);
    }
    row_end(out, start);
    return true;
}

/* Requests. */

/* What the four request messages have in common. */
#define HEADER_OF(message, count)                             \
    ((struct request){                                        \
        .tag = (message)->tag,                                \
        .timeout_ms = (message)->timeout_ms,                  \
        .item_count = (uint32_t)(count),                      \
        .pipeline = protobuf_text((message)->pipeline),       \
        .traceparent = protobuf_text((message)->traceparent), \
    })

struct destination {
    struct buffer *out;
    const struct protobuf_envelope *envelope;
    uint64_t tag; /* of the last request put */
};

static void put_header(struct destination *to, enum carpool_kind kind, struct request header)
{
    const uint32_t outer_ms = to->envelope->timeout_ms;
    if (outer_ms != 0 && (header.timeout_ms == 0 || outer_ms < header.timeout_ms)) {
        header.timeout_ms = outer_ms;
    }
    if (header.traceparent.size == 0) {
        header.traceparent = to->envelope->traceparent;
    }
    header.kind = kind;
    to->tag = header.tag;
    request_put_header(to->out, &header);
}

static bool put_query(struct destination *to, const void *message)
{
    static const struct request_item key = {0};
    const Carpool__V1__QueryRequest *query = message;
    put_header(to, CARPOOL_QUERY, HEADER_OF(query, query->n_keys));
    for (size_t i = 0; i < query->n_keys; i++) {
        request_put_item(to->out, &key);
        if (!put_row(to->out, query->keys[i]->fields, query->keys[i]->n_fields)) {
            return false;
        }
    }
    return true;
}

static bool put_write(struct buffer *out, const Carpool__V1__Write *write)
{
    const struct request_item item = {
        .op = (enum carpool_op)write->op,
        .return_row = write->return_row != 0,
        .has_expected = write->expected_case != CARPOOL__V1__WRITE__EXPECTED__NOT_SET,
        .expected = write->expected_case == CARPOOL__V1__WRITE__EXPECTED_EXPECTED_VERSION_TEXT
                        ? text_value(CARPOOL_TEXT, write->expected_version_text)
                        : integer_value(CARPOOL_INTEGER, write->expected_version),
    };
    request_put_item(out, &item);
    return put_row(out, write->fields, write->n_fields);
}

static bool put_update(struct destination *to, const void *message)
{
    const Carpool__V1__UpdateRequest *update = message;
    put_header(to, CARPOOL_UPDATE, HEADER_OF(update, update->n_writes));
    for (size_t i = 0; i < update->n_writes; i++) {
        if (!put_write(to->out, update->writes[i])) {
            return false;
        }
    }
    return true;
}

static bool put_describe(struct destination *to, const void *message)
{
    const Carpool__V1__DescribeRequest *describe = message;
    put_header(to, CARPOOL_DESCRIBE, HEADER_OF(describe, 0));
    return true;
}

static bool put_max_delay(struct destination *to, const void *message)
{
    const Carpool__V1__SetMaxDelayRequest *change = message;
    put_header(to, CARPOOL_SET_MAX_DELAY, HEADER_OF(change, 1));
    request_put_item(to->out, &(struct request_item){0});

    const size_t start = row_begin(to->out);
    const bool has_delay = change->delay_case != CARPOOL__V1__SET_MAX_DELAY_REQUEST__DELAY__NOT_SET;
    const struct carpool_value delay =
        integer_value(has_delay ? CARPOOL_INTEGER : CARPOOL_NULL, change->delay_us);
    row_put_field(to->out, text_of("delay_us"), &delay);
    if (change->scope_case != CARPOOL__V1__SET_MAX_DELAY_REQUEST__SCOPE__NOT_SET) {
        const struct carpool_value partition = text_value(CARPOOL_TEXT, change->partition);
        row_put_field(to->out, text_of("partition"), &partition);
    }
    row_end(to->out, start);
    return true;
}

static const struct {
    const ProtobufCMessageDescriptor *descriptor;
    bool (*put)(struct destination *to, const void *message);
} FORMS[CARPOOL_KIND_COUNT] = {
    [CARPOOL_QUERY] = {&carpool__v1__query_request__descriptor, put_query},
    [CARPOOL_UPDATE] = {&carpool__v1__update_request__descriptor, put_update},
    [CARPOOL_DESCRIBE] = {&carpool__v1__describe_request__descriptor, put_describe},
    [CARPOOL_SET_MAX_DELAY] = {&carpool__v1__set_max_delay_request__descriptor, put_max_delay},
};

struct carpool_outcome protobuf_read_request(struct protobuf_arena *arena, enum carpool_kind kind,
                                             struct carpool_text message,
                                             const struct protobuf_envelope *envelope,
                                             struct buffer *record)
{
    struct carpool_outcome outcome;
    struct destination to = {.out = record, .envelope = envelope};
    const void *request =
        unpack(arena, FORMS[kind].descriptor, message, CARPOOL_MAX_REQUEST_BYTES, &outcome);
    if (request != NULL && !FORMS[kind].put(&to, request)) {
        outcome = outcome_of(CARPOOL_INVALID, NO_VALUE);
    }
    protobuf_arena_clear(arena);
    return outcome;
}

static void put_in_run(struct destination *to, enum carpool_kind kind, const void *request,
                       struct buffer *refusals)
{
    const size_t size_before = to->out->size;
    const size_t start = wire_begin_text(to->out);
    if (FORMS[kind].put(to, request)) {
        wire_end_text(to->out, start);
        return;
    }
    to->out->size = size_before;
    const size_t refusal = wire_begin_text(refusals);
    answer_put_failure(refusals, to->tag, CARPOOL_INVALID, NO_VALUE);
    wire_end_text(refusals, refusal);
}

static void put_requests(struct destination *to, const Carpool__V1__StreamRequest *lists,
                         struct buffer *refusals)
{
    for (size_t i = 0; i < lists->n_max_delays; i++) {
        put_in_run(to, CARPOOL_SET_MAX_DELAY, lists->max_delays[i], refusals);
    }
    for (size_t i = 0; i < lists->n_updates; i++) {
        put_in_run(to, CARPOOL_UPDATE, lists->updates[i], refusals);
    }
    for (size_t i = 0; i < lists->n_queries; i++) {
        put_in_run(to, CARPOOL_QUERY, lists->queries[i], refusals);
    }
    for (size_t i = 0; i < lists->n_describes; i++) {
        put_in_run(to, CARPOOL_DESCRIBE, lists->describes[i], refusals);
    }
}

struct carpool_outcome protobuf_read_stream_request(struct protobuf_arena *arena,
                                                    struct carpool_text message,
                                                    const struct protobuf_envelope *envelope,
                                                    struct buffer *records, struct buffer *refusals)
{
    struct carpool_outcome outcome;
    const Carpool__V1__StreamRequest *lists =
        unpack(arena, &carpool__v1__stream_request__descriptor, message, CARPOOL_MAX_REQUEST_BYTES,
               &outcome);
    if (lists != NULL) {
        put_requests(&(struct destination){.out = records, .envelope = envelope}, lists, refusals);
    }
    protobuf_arena_clear(arena);
    return outcome;
}

/* Answers. */

/* A status from a newer server says nothing sure about a write. */
static enum carpool_status read_status(Carpool__V1__Status status)
{
    return (unsigned)status < CARPOOL_STATUS_COUNT ? (enum carpool_status)status : CARPOOL_UNKNOWN;
}

static bool put_result(struct buffer *out, const Carpool__V1__Result *result)
{
    const struct carpool_outcome outcome = {
        .status = read_status(result->status),
        .message = protobuf_text(result->message),
        .field = protobuf_text(result->field),
        .sqlstate = protobuf_text(result->sqlstate),
    };
    const size_t start = answer_begin_result(out, &outcome);
    for (size_t i = 0; i < result->n_rows; i++) {
        if (!put_row(out, result->rows[i]->fields, result->rows[i]->n_fields)) {
            return false;
        }
    }
    answer_end_result(out, start);
    return true;
}

static bool put_answer(struct buffer *out, const Carpool__V1__Answer *answer)
{
    const struct carpool_answer header = {
        .outcome = {read_status(answer->status), .message = protobuf_text(answer->message)},
        .bare = answer->bare != 0,
        .many = answer->many != 0,
        .result_count = (uint32_t)answer->n_results,
    };
    const size_t start = wire_begin_text(out);
    answer_put_header(out, answer->tag, &header);
    for (size_t i = 0; i < answer->n_results; i++) {
        if (!put_result(out, answer->results[i])) {
            return false;
        }
    }
    wire_end_text(out, start);
    return true;
}

static struct carpool_value read_property(const ProtobufCFieldDescriptor *property,
                                          const void *member)
{
    if (property->type == PROTOBUF_C_TYPE_BOOL) {
        return integer_value(CARPOOL_BOOLEAN, *(const protobuf_c_boolean *)member != 0);
    }
    if (property->type == PROTOBUF_C_TYPE_INT64) {
        return integer_value(CARPOOL_INTEGER, *(const int64_t *)member);
    }
    const ProtobufCBinaryData *text = member;
    if (strcmp(property->name, "min") == 0 || strcmp(property->name, "max") == 0) {
        return text_value(text->len > 0 ? CARPOOL_DECIMAL : CARPOOL_NULL, *text);
    }
    return text_value(CARPOOL_TEXT, *text);
}

/* A Pipeline or a PipelineField as a row whose fields have the message's own names. */
static void put_properties(struct buffer *out, const ProtobufCMessage *message)
{
    const size_t start = row_begin(out);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *property = &message->descriptor->fields[i];
        if (property->label != PROTOBUF_C_LABEL_REPEATED) {
            const struct carpool_value value =
                read_property(property, (const char *)message + property->offset);
            row_put_field(out, text_of(property->name), &value);
        }
    }
    row_end(out, start);
}

static void put_pipeline(struct buffer *out, const Carpool__V1__Pipeline *pipeline)
{
    const size_t start = answer_begin_result(out, &(struct carpool_outcome){.status = CARPOOL_OK});
    put_properties(out, &pipeline->base);
    for (size_t i = 0; i < pipeline->n_fields; i++) {
        put_properties(out, &pipeline->fields[i]->base);
    }
    answer_end_result(out, start);
}

static void put_description(struct buffer *out, const Carpool__V1__Description *description)
{
    const struct carpool_answer header = {
        .outcome = {read_status(description->status),
                    .message = protobuf_text(description->message)},
        .many = true,
        .result_count = (uint32_t)description->n_pipelines,
    };
    const size_t start = wire_begin_text(out);
    answer_put_header(out, description->tag, &header);
    for (size_t i = 0; i < description->n_pipelines; i++) {
        put_pipeline(out, description->pipelines[i]);
    }
    wire_end_text(out, start);
}

static bool put_answers(struct buffer *out, const Carpool__V1__StreamResponse *response)
{
    for (size_t i = 0; i < response->n_descriptions; i++) {
        put_description(out, response->descriptions[i]);
    }
    for (size_t i = 0; i < response->n_answers; i++) {
        if (!put_answer(out, response->answers[i])) {
            return false;
        }
    }
    return true;
}

struct carpool_outcome protobuf_read_stream_response(struct protobuf_arena *arena,
                                                     struct carpool_text message,
                                                     struct buffer *records, bool *closing)
{
    struct carpool_outcome outcome;
    const Carpool__V1__StreamResponse *response =
        unpack(arena, &carpool__v1__stream_response__descriptor, message, CARPOOL_MAX_ANSWER_BYTES,
               &outcome);
    if (response != NULL) {
        *closing = *closing || response->closing != 0;
        if (!put_answers(records, response)) {
            outcome =
                outcome_of(CARPOOL_INVALID, "a field has a type that this client does not know");
        }
    }
    protobuf_arena_clear(arena);
    return outcome;
}
