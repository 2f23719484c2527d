/* The server's half of read.h. */
#include "carpool.numbers.h"
#include "proto/protobuf/unpacked.h"
#include "proto/protobuf/wire.h"

/* What the request messages have in common, and then any further members of a struct request. */
#define HEADER_OF(message, count, ...)                                      \
    ((struct request){.tag = (message)->tag,                                \
                      .timeout_ms = (message)->timeout_ms,                  \
                      .item_count = (uint32_t)(count),                      \
                      .traceparent = protobuf_text((message)->traceparent), \
                      __VA_ARGS__})

struct record_sink {
    struct buffer *out;
    const struct protobuf_envelope *envelope;
    enum carpool_kind kind; /* of the request at hand */
    uint64_t tag;           /* of the last request put */
};

static const struct request_item PLAIN_ITEM = {0};

static void put_header(struct record_sink *to, struct request header)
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

static bool put_query(struct record_sink *to, const void *message)
{
    const Carpool__V1__QueryRequest *query = message;
    put_header(to, HEADER_OF(query, query->n_keys, TEXT_OF(query, pipeline),
                             .bypass_cache = query->bypass_cache != 0));
    return put_keys(to->out, query->keys, query->n_keys);
}

static bool put_eviction(struct record_sink *to, const void *message)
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

static bool put_update(struct record_sink *to, const void *message)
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

static bool put_describe(struct record_sink *to, const void *message)
{
    const Carpool__V1__DescribeRequest *describe = message;
    put_header(to, HEADER_OF(describe, 0, TEXT_OF(describe, pipeline)));
    return true;
}

static bool put_max_delay(struct record_sink *to, const void *message)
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

static bool put_reservation(struct record_sink *to, const void *message)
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

static bool put_submission(struct record_sink *to, const void *message)
{
    const Carpool__V1__SubmitJobRequest *submit = message;
    put_header(to, HEADER_OF(submit, 1, TEXT_OF(submit, pipeline), TEXT_OF(submit, job)));
    request_put_item(to->out, &PLAIN_ITEM);
    return put_row(to->out, submit->input, submit->n_input);
}

static bool put_job(struct record_sink *to, const void *message)
{
    const Carpool__V1__JobRequest *call = message;
    put_header(to, HEADER_OF(call, 0, TEXT_OF(call, pipeline), TEXT_OF(call, job)));
    return true;
}

static bool put_import_step(struct record_sink *to, const void *message)
{
    const Carpool__V1__TrackImportRequest *step = message;
    put_header(to, HEADER_OF(step, 1, TEXT_OF(step, producer)));
    request_put_item(to->out, &PLAIN_ITEM);
    return put_row(to->out, step->input, step->n_input);
}

#define FORM(kind, method, list, shape, reply) \
    [CARPOOL_##kind] = {NUMBER(StreamRequest, list), put_##shape},

static const struct {
    unsigned list_number;
    bool (*put)(struct record_sink *to, const void *message);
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
    struct record_sink to = {.out = record, .envelope = envelope, .kind = kind};
    const void *request =
        unpack(arena, request_descriptor(kind), message, CARPOOL_MAX_REQUEST_BYTES, &outcome);
    if (request != NULL && !FORMS[kind].put(&to, request)) {
        outcome = outcome_of(CARPOOL_INVALID, PROTOBUF_NO_VALUE);
    }
    protobuf_arena_clear(arena);
    return outcome;
}

static void put_in_run(struct record_sink *to, enum carpool_kind kind, const void *request,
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

static void put_requests(struct record_sink *to, const Carpool__V1__StreamRequest *lists,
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
        put_requests(&(struct record_sink){.out = records, .envelope = envelope}, lists, refusals);
    }
    protobuf_arena_clear(arena);
    return outcome;
}
