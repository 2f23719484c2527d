/* A growing run of bytes. Starts zeroed. If memory runs out, `failed` is set and stays set, so a
 * writer checks once, at the end. */
#pragma once

#include <string.h>

#include "proto/carpool_types.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for `extra` more bytes. */
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Adds `size` bytes for the caller to fill. NULL if memory ran out. */
static inline char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->capacity - buffer->size <= size && !buffer_grow(buffer, size)) {
        return NULL;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *place = buffer_extend(buffer, size);
    if (place != NULL && size > 0) {
        memcpy(place, data, size);
    }
}

static inline void buffer_append_string(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

/* Overwrites bytes added earlier. */
static inline void buffer_patch(struct buffer *buffer, size_t offset, const void *data, size_t size)
{
    if (!buffer->failed) {
        memcpy(buffer->data + offset, data, size);
    }
}

static inline struct carpool_text buffer_text(const struct buffer *buffer)
{
    return (struct carpool_text){buffer->data, buffer->size};
}

[[gnu::format(printf, 2, 3)]] void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The contents with a NUL after them, valid until the next change. "" if memory ran out. */
const char *buffer_string(struct buffer *buffer);

/* Empties the buffer for reuse, and gives its memory back if it had grown large. */
void buffer_clear(struct buffer *buffer);

void buffer_free(struct buffer *buffer);
