/* Unpacks protobuf messages into memory that is capped and reused. By itself protobuf-c allocates
 * without limit, and once for every sub-message and string. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/base/arena.h"

/* Starts zeroed. Belongs to one thread. */
struct protobuf_arena {
    struct arena memory;
    char *kept; /* what `memory` uses first: enough for an ordinary message */
    size_t cap_bytes;
    bool exhausted; /* the last unpack failed for want of memory, and not for its bytes */
};

/* The message, valid until protobuf_arena_clear, or NULL. */
[[nodiscard]] void *protobuf_arena_unpack(struct protobuf_arena *arena,
                                          const ProtobufCMessageDescriptor *descriptor,
                                          struct carpool_text bytes, size_t cap_bytes);

/* Gives back all memory but `kept`. */
void protobuf_arena_clear(struct protobuf_arena *arena);

void protobuf_arena_free(struct protobuf_arena *arena);

/* Every `string` is `bytes` in the generated C, since protobuf-c would cut a string at a NUL. */
static inline struct carpool_text protobuf_text(ProtobufCBinaryData bytes)
{
    return (struct carpool_text){(const char *)bytes.data, bytes.len};
}
