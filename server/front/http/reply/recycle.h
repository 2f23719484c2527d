/* Between requests a connection keeps only the little memory that the usual one needs. */
#pragma once

#include "proto/base/buffer.h"

enum {
    RECYCLED_BYTES = 1 << 10,
};

static inline void recycle(struct buffer *buffer)
{
    if (buffer->capacity > RECYCLED_BYTES) {
        buffer_free(buffer);
    }
    buffer_clear(buffer);
}
