/* The pieces that flat records are made of: numbers in the host's byte order, and texts that
 * follow their size. Each `take` consumes from `rest`, and is false if too little is left. */
#pragma once

#include "proto/base/buffer.h"

static inline bool wire_take(struct carpool_text *rest, void *value, size_t size)
{
    if (rest->size < size) {
        return false;
    }
    memcpy(value, rest->data, size);
    rest->data += size;
    rest->size -= size;
    return true;
}

static inline bool wire_take_bytes(struct carpool_text *rest, size_t size,
                                   struct carpool_text *bytes)
{
    if (rest->size < size) {
        return false;
    }
    *bytes = (struct carpool_text){rest->data, size};
    rest->data += size;
    rest->size -= size;
    return true;
}

static inline bool wire_take_name(struct carpool_text *rest, struct carpool_text *name)
{
    uint8_t size = 0;
    return wire_take(rest, &size, sizeof size) && wire_take_bytes(rest, size, name);
}

static inline bool wire_take_text(struct carpool_text *rest, struct carpool_text *text)
{
    uint32_t size = 0;
    return wire_take(rest, &size, sizeof size) && wire_take_bytes(rest, size, text);
}

static inline void wire_put_byte(struct buffer *out, uint8_t byte)
{
    buffer_append(out, &byte, sizeof byte);
}

/* A name is cut at 255 bytes. No real name is that long, so a cut one matches nothing. */
static inline void wire_put_name(struct buffer *out, struct carpool_text name)
{
    const uint8_t size = name.size < UINT8_MAX ? (uint8_t)name.size : UINT8_MAX;
    wire_put_byte(out, size);
    buffer_append(out, name.data, size);
}

static inline void wire_put_text(struct buffer *out, struct carpool_text text)
{
    const uint32_t size = (uint32_t)text.size;
    buffer_append(out, &size, sizeof size);
    buffer_append(out, text.data, size);
}

/* Starts a text whose size is not known yet. Pass the result to wire_end_text. */
static inline size_t wire_begin_text(struct buffer *out)
{
    buffer_extend(out, sizeof(uint32_t));
    return out->size;
}

static inline void wire_end_text(struct buffer *out, size_t start)
{
    const uint32_t size = (uint32_t)(out->size - start);
    buffer_patch(out, start - sizeof size, &size, sizeof size);
}
