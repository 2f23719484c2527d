/* The client's half of read.h. */
#include <stdio.h>

#include "proto/protobuf/unpacked.h"

enum {
    LONGEST_STATE_BYTES = 32,
};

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
