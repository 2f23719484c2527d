/* Writing protobuf's wire format: numbers, texts and nested messages, each under its field's
 * number. Knows nothing of carpool.proto. What runs for every field of an answer is always inlined.
 */
#pragma once

#include <endian.h>
#include <protobuf-c/protobuf-c.h>

#include "proto/base/buffer.h"

/* Of a field or an enum's value, from a header that target_field_numbers has made of a .proto. */
#define NUMBER(message, name) NUMBER_##message##_##name

enum {
    MAX_VARINT_BYTES = 10,
    VARINT_MORE = 0x80,
};

static inline size_t encode_varint(char *place, uint64_t value)
{
    size_t size = 0;
    for (; value >= VARINT_MORE; value >>= 7) {
        place[size++] = (char)(value | VARINT_MORE);
    }
    place[size++] = (char)value;
    return size;
}

[[gnu::always_inline]] static inline void put_head(struct buffer *out, unsigned number,
                                                   ProtobufCWireType type, uint64_t value)
{
    char *place = buffer_extend(out, 2 * MAX_VARINT_BYTES);
    if (place != NULL) {
        place += encode_varint(place, number << 3 | type);
        place += encode_varint(place, value);
        out->size = (size_t)(place - out->data);
    }
}

[[gnu::always_inline]] static inline void put_number(struct buffer *out, unsigned number,
                                                     uint64_t value)
{
    put_head(out, number, PROTOBUF_C_WIRE_TYPE_VARINT, value);
}

static inline void put_fixed64(struct buffer *out, unsigned number, uint64_t value)
{
    char head[MAX_VARINT_BYTES];
    buffer_append(out, head, encode_varint(head, number << 3 | PROTOBUF_C_WIRE_TYPE_64BIT));
    buffer_append(out, &(uint64_t){htole64(value)}, sizeof value);
}

[[gnu::always_inline]] static inline void put_text(struct buffer *out, unsigned number,
                                                   struct carpool_text text)
{
    put_head(out, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, text.size);
    buffer_append(out, text.data, text.size);
}

static inline void put_number_unless_zero(struct buffer *out, unsigned number, uint64_t value)
{
    if (value != 0) {
        put_number(out, number, value);
    }
}

static inline void put_text_unless_empty(struct buffer *out, unsigned number,
                                         struct carpool_text text)
{
    if (text.size > 0) {
        put_text(out, number, text);
    }
}

/* Leaves one byte for the size, which is enough for most. Pass the result to end_message. */
static inline size_t begin_message(struct buffer *out, unsigned number)
{
    put_head(out, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 0);
    return out->size;
}

static inline void end_long_message(struct buffer *out, size_t start)
{
    const size_t size = out->size - start;
    char prefix[MAX_VARINT_BYTES];
    const size_t prefix_size = encode_varint(prefix, size);
    if (buffer_extend(out, prefix_size - 1) != NULL) {
        memmove(out->data + start - 1 + prefix_size, out->data + start, size);
        buffer_patch(out, start - 1, prefix, prefix_size);
    }
}

[[gnu::always_inline]] static inline void end_message(struct buffer *out, size_t start)
{
    if (out->size - start >= VARINT_MORE) {
        end_long_message(out, start);
        return;
    }
    const uint8_t size = (uint8_t)(out->size - start);
    buffer_patch(out, start - 1, &size, sizeof size);
}
