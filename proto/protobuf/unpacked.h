/* What the readers of requests and of answers share: unpacking a message, and turning its values
 * and rows into a record's. For those two files only. */
#pragma once

#include <assert.h>

#include "carpool.pb-c.h"
#include "proto/protobuf/read.h"

#define SAME_STATUS(name, ...) \
    static_assert((int)CARPOOL_##name == (int)CARPOOL__V1__STATUS__##name, #name);
#define SAME_OP(name, ...) \
    static_assert((int)CARPOOL_##name == (int)CARPOOL__V1__OP__##name, #name);

CARPOOL_STATUSES(SAME_STATUS)
CARPOOL_OPS(SAME_OP)

/* The densest legal message is all one-letter fields: 7 bytes each, and up to 144 unpacked. */
static const size_t UNPACKED_BYTES_PER_BYTE = 24;

/* An initialiser for a struct whose member has the same name. */
#define TEXT_OF(message, member) .member = protobuf_text((message)->member)

static inline void *unpack(struct protobuf_arena *arena,
                           const ProtobufCMessageDescriptor *descriptor,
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

static inline struct carpool_value integer_value(enum carpool_type type, int64_t integer)
{
    return (struct carpool_value){.type = type, .integer = integer};
}

static inline struct carpool_value text_value(enum carpool_type type, ProtobufCBinaryData bytes)
{
    return (struct carpool_value){.type = type, .text = protobuf_text(bytes)};
}

static inline bool read_value(const Carpool__V1__Field *field, struct carpool_value *value)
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

/* Like every `put` of the two readers that returns a bool: false if a field has no value. */
static inline bool put_row(struct buffer *out, Carpool__V1__Field *const *fields, size_t count)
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
