/* Unpacks protobuf messages into memory that is capped and reused. By itself protobuf-c allocates
 * without limit, and once for every sub-message and string. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/carpool_types.h"

struct protobuf_block;

/* Starts zeroed. Belongs to one thread. */
struct protobuf_arena {
    struct protobuf_block *blocks; /* the newest first */
    char *next;
    size_t left_bytes;
    size_t allowance_bytes; /* how much more may be added */
    bool exhausted;         /* the last unpack failed for want of memory, and not for its bytes */
};

/* The message, valid until protobuf_arena_clear, or NULL. */
[[nodiscard]] void *protobuf_arena_unpack(struct protobuf_arena *arena,
                                          const ProtobufCMessageDescriptor *descriptor,
                                          struct carpool_text bytes, size_t cap_bytes);

/* Keeps enough memory for an ordinary message, and gives back the rest. */
void protobuf_arena_clear(struct protobuf_arena *arena);

void protobuf_arena_free(struct protobuf_arena *arena);

/* Every `string` is `bytes` in the generated C, since protobuf-c would cut a string at a NUL. */
static inline struct carpool_text protobuf_text(ProtobufCBinaryData bytes)
{
    return (struct carpool_text){(const char *)bytes.data, bytes.len};
}
