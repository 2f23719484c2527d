#include "proto/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY_BYTES = 128,
    KEPT_CAPACITY_BYTES = 1 << 20,
};

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size > extra) {
        return true;
    }
    const size_t needed = buffer->size + extra + 1;
    const size_t doubled = buffer->capacity == 0 ? FIRST_CAPACITY_BYTES : buffer->capacity * 2;
    const size_t capacity = needed > doubled ? needed : doubled;
    char *data = needed > extra ? realloc(buffer->data, capacity) : NULL;
    if (data == NULL) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    /* A second round only if the room that is there turns out too small. */
    for (size_t needed = 0; buffer_grow(buffer, needed);) {
        const size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        const int size = vsnprintf(buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        needed = size < 0 ? SIZE_MAX : (size_t)size;
        if (needed < room) {
            buffer->size += needed;
            return;
        }
    }
}

const char *buffer_string(struct buffer *buffer)
{
    if (buffer->failed || !buffer_grow(buffer, 0)) {
        return "";
    }
    buffer->data[buffer->size] = '\0';
    return buffer->data;
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY_BYTES) {
        buffer_free(buffer);
    }
    buffer->size = 0;
    buffer->failed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
