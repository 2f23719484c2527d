#include "proto/protobuf_read.h"

#include <assert.h>
#include <stdio.h>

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

enum {
    LONGEST_STATE_BYTES = 32,
};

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

/* What the request messages have in common, and then any further members of a struct request. */
#define HEADER_OF(message, count, ...)                                      \
    ((struct request){.tag = (message)->tag,                                \
                      .timeout_ms = (message)->timeout_ms,                  \
                      .item_count = (uint32_t)(count),                      \
                      .traceparent = protobuf_text((message)->traceparent), \
                      __VA_ARGS__})
#define TEXT_OF(message, member) .member = protobuf_text((message)->member)

struct destination {
    struct buffer *out;
    const struct protobuf_envelope *envelope;
    enum carpool_kind kind; /* of the request at hand */
    uint64_t tag;           /* of the last request put */
};

static const struct request_item PLAIN_ITEM = {0};

static void put_header(struct destination *to, struct request header)
{
    const uint32_t outer_ms = to->envelope->timeout_ms;
    if (outer_ms != 0 && (header.timeout_ms == 0 || outer_ms < header.timeout_ms)) {
        header.timeout_ms = outer_ms;
    }
    if (header.traceparent.size == 0) {
        header.traceparent = to->envelope->traceparent;
    }
    header.kind = to->kind;
    to->tag = header.tag;
    request_put_header(to->out, &header);
}

static bool put_keys(struct buffer *out, Carpool__V1__Row *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        request_put_item(out, &PLAIN_ITEM);
        if (!put_row(out, keys[i]->fields, keys[i]->n_fields)) {
            return false;
        }
    }
    return true;
}

static bool put_query(struct destination *to, const void *message)
{
    const Carpool__V1__QueryRequest *query = message;
    put_header(to, HEADER_OF(query, query->n_keys, TEXT_OF(query, pipeline),
                             .bypass_cache = query->bypass_cache != 0));
    return put_keys(to->out, query->keys, query->n_keys);
}

static bool put_eviction(struct destination *to, const void *message)
{
    const Carpool__V1__EvictRequest *eviction = message;
    put_header(to, HEADER_OF(eviction, eviction->n_keys, TEXT_OF(eviction, pipeline)));
    return put_keys(to->out, eviction->keys, eviction->n_keys);
}

static bool put_write(struct buffer *out, const Carpool__V1__Write *write)
{
    const struct request_item item = {
        .op = (enum carpool_op)write->op,
        .return_row = write->return_row != 0,
        .has_sequence = write->numbered_case != CARPOOL__V1__WRITE__NUMBERED__NOT_SET,
        .sequence = write->sequence,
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
    put_header(to, HEADER_OF(update, update->n_writes, TEXT_OF(update, pipeline),
                             TEXT_OF(update, producer)));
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
    put_header(to, HEADER_OF(describe, 0, TEXT_OF(describe, pipeline)));
    return true;
}

static bool put_max_delay(struct destination *to, const void *message)
{
    const Carpool__V1__SetMaxDelayRequest *change = message;
    put_header(to, HEADER_OF(change, 1, TEXT_OF(change, pipeline)));
    request_put_item(to->out, &PLAIN_ITEM);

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

static bool put_reservation(struct destination *to, const void *message)
{
    const Carpool__V1__ReserveSequencesRequest *reservation = message;
    put_header(to, HEADER_OF(reservation, 1, TEXT_OF(reservation, producer)));
    request_put_item(to->out, &PLAIN_ITEM);

    const size_t start = row_begin(to->out);
    const struct carpool_value count = integer_value(CARPOOL_INTEGER, reservation->count);
    row_put_field(to->out, text_of("count"), &count);
    row_end(to->out, start);
    return true;
}

static bool put_submission(struct destination *to, const void *message)
{
    const Carpool__V1__SubmitJobRequest *submit = message;
    put_header(to, HEADER_OF(submit, 1, TEXT_OF(submit, pipeline), TEXT_OF(submit, job)));
    request_put_item(to->out, &PLAIN_ITEM);
    return put_row(to->out, submit->input, submit->n_input);
}

static bool put_job(struct destination *to, const void *message)
{
    const Carpool__V1__JobRequest *call = message;
    put_header(to, HEADER_OF(call, 0, TEXT_OF(call, pipeline), TEXT_OF(call, job)));
    return true;
}

#define FORM(kind, method, list, number, shape, reply) [CARPOOL_##kind] = {number, put_##shape},

static const struct {
    unsigned list_number;
    bool (*put)(struct destination *to, const void *message);
} FORMS[CARPOOL_KIND_COUNT] = {PROTOBUF_KINDS(FORM)};

static const ProtobufCMessageDescriptor *request_descriptor(enum carpool_kind kind)
{
    return protobuf_c_message_descriptor_get_field(&carpool__v1__stream_request__descriptor,
                                                   FORMS[kind].list_number)
        ->descriptor;
}

struct carpool_outcome protobuf_read_request(struct protobuf_arena *arena, enum carpool_kind kind,
                                             struct carpool_text message,
                                             const struct protobuf_envelope *envelope,
                                             struct buffer *record)
{
    struct carpool_outcome outcome;
    struct destination to = {.out = record, .envelope = envelope, .kind = kind};
    const void *request =
        unpack(arena, request_descriptor(kind), message, CARPOOL_MAX_REQUEST_BYTES, &outcome);
    if (request != NULL && !FORMS[kind].put(&to, request)) {
        outcome = outcome_of(CARPOOL_INVALID, PROTOBUF_NO_VALUE);
    }
    protobuf_arena_clear(arena);
    return outcome;
}

static void put_in_run(struct destination *to, enum carpool_kind kind, const void *request,
                       struct buffer *refusals)
{
    to->kind = kind;
    const size_t size_before = to->out->size;
    const size_t start = wire_begin_text(to->out);
    if (FORMS[kind].put(to, request)) {
        wire_end_text(to->out, start);
        return;
    }
    to->out->size = size_before;
    const size_t refusal = wire_begin_text(refusals);
    request_put_header(refusals, &(struct request){.tag = to->tag, .kind = kind});
    wire_end_text(refusals, refusal);
}

static void put_requests(struct destination *to, const Carpool__V1__StreamRequest *lists,
                         struct buffer *refusals)
{
#define PUT_LIST(kind, method, list, ...)                         \
    for (size_t i = 0; i < lists->n_##list; i++) {                \
        put_in_run(to, CARPOOL_##kind, lists->list[i], refusals); \
    }
    PROTOBUF_KINDS(PUT_LIST)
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

/* Of an Answer, a Description or a JobAnswer. */
#define CALL_OUTCOME(reply)                                                          \
    ((struct carpool_outcome){read_status((reply)->status), TEXT_OF(reply, message), \
                              TEXT_OF(reply, sqlstate)})

/* Of a Result or a Ticket. */
#define ITEM_OUTCOME(item)                                                         \
    ((struct carpool_outcome){read_status((item)->status), TEXT_OF(item, message), \
                              TEXT_OF(item, field), TEXT_OF(item, sqlstate)})

static bool put_result(struct buffer *out, const Carpool__V1__Result *result)
{
    const size_t start = answer_begin_result(out, &ITEM_OUTCOME(result));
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
        .outcome = CALL_OUTCOME(answer),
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

/* A Pipeline or a PipelineField as a row whose fields have the message's own names. It stops after
 * the one named `last`, unless that is NULL. */
static void put_properties(struct buffer *out, const ProtobufCMessage *message, const char *last)
{
    const size_t start = row_begin(out);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *property = &message->descriptor->fields[i];
        if (property->label != PROTOBUF_C_LABEL_REPEATED) {
            const struct carpool_value value =
                read_property(property, (const char *)message + property->offset);
            row_put_field(out, text_of(property->name), &value);
        }
        if (last != NULL && strcmp(property->name, last) == 0) {
            break;
        }
    }
    row_end(out, start);
}

static void put_pipeline(struct buffer *out, const Carpool__V1__Pipeline *pipeline)
{
    const size_t start = answer_begin_result(out, &(struct carpool_outcome){.status = CARPOOL_OK});
    put_properties(out, &pipeline->base,
                   text_is(protobuf_text(pipeline->cache), "off") ? "cache" : NULL);
    for (size_t i = 0; i < pipeline->n_fields; i++) {
        put_properties(out, &pipeline->fields[i]->base, NULL);
    }
    answer_end_result(out, start);
}

static void put_description(struct buffer *out, const Carpool__V1__Description *description)
{
    const struct carpool_answer header = {
        .outcome = CALL_OUTCOME(description),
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

/* A record spells a state in lower case, whatever the locale. */
static void put_state(struct buffer *out, Carpool__V1__Ticket__State state)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&carpool__v1__ticket__state__descriptor, (int)state);
    char name[LONGEST_STATE_BYTES];
    (void)snprintf(name, sizeof name, "%s", known != NULL ? known->name : "unknown");
    for (char *letter = name; *letter != '\0'; letter++) {
        if (*letter >= 'A' && *letter <= 'Z') {
            *letter = (char)(*letter - 'A' + 'a');
        }
    }
    row_put_field(out, text_of("state"),
                  &(struct carpool_value){CARPOOL_TEXT, .text = text_of(name)});
}

static void put_or_null(struct buffer *out, const char *name, bool is_set,
                        struct carpool_value value)
{
    row_put_field(out, text_of(name),
                  is_set ? &value : &(struct carpool_value){.type = CARPOOL_NULL});
}

static void put_ticket(struct buffer *out, const Carpool__V1__Ticket *ticket)
{
    const size_t start = answer_begin_result(out, &ITEM_OUTCOME(ticket));
    if (ticket->status == CARPOOL__V1__STATUS__OK) {
        const size_t row = row_begin(out);
        put_state(out, ticket->state);
        put_or_null(out, "position", ticket->if_queued_case != 0,
                    integer_value(CARPOOL_INTEGER, ticket->position));
        put_or_null(out, "result", ticket->if_done_case != 0,
                    text_value(CARPOOL_JSON, ticket->result));
        put_or_null(out, "error", ticket->if_failed_case != 0,
                    text_value(CARPOOL_TEXT, ticket->error));
        row_end(out, row);
    }
    answer_end_result(out, start);
}

static void put_job_answer(struct buffer *out, const Carpool__V1__JobAnswer *answer)
{
    const struct carpool_answer header = {
        .outcome = CALL_OUTCOME(answer),
        .result_count = answer->ticket != NULL ? 1 : 0,
    };
    const size_t start = wire_begin_text(out);
    answer_put_header(out, answer->tag, &header);
    if (answer->ticket != NULL) {
        put_ticket(out, answer->ticket);
    }
    wire_end_text(out, start);
}

static bool put_answers(struct buffer *out, const Carpool__V1__StreamResponse *response)
{
    for (size_t i = 0; i < response->n_descriptions; i++) {
        put_description(out, response->descriptions[i]);
    }
    for (size_t i = 0; i < response->n_job_answers; i++) {
        put_job_answer(out, response->job_answers[i]);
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
                                                     struct buffer *records,
                                                     enum protobuf_notice *notice)
{
    struct carpool_outcome outcome;
    const Carpool__V1__StreamResponse *response =
        unpack(arena, &carpool__v1__stream_response__descriptor, message, CARPOOL_MAX_ANSWER_BYTES,
               &outcome);
    if (response != NULL) {
        if (response->closing) {
            *notice = response->stopping ? PROTOBUF_STOPPING : PROTOBUF_AGED;
        }
        if (!put_answers(records, response)) {
            outcome =
                outcome_of(CARPOOL_INVALID, "a field has a type that this client does not know");
        }
    }
    protobuf_arena_clear(arena);
    return outcome;
}
