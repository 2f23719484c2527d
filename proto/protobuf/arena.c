#include "proto/protobuf/arena.h"

#include <stdlib.h>

#include "proto/base/list.h"

enum {
    KEPT_BYTES = 2 << 20,
};

static void *grow_within_cap(struct arena *memory, size_t size)
{
    struct protobuf_arena *arena = CONTAINER_OF(memory, struct protobuf_arena, memory);
    void *piece = memory->grown_bytes + size <= arena->cap_bytes ? arena_grow(memory, size) : NULL;
    arena->exhausted = piece == NULL;
    return piece;
}

static void *take(void *memory, size_t size)
{
    return arena_take_or(memory, size, grow_within_cap);
}

static void keep([[maybe_unused]] void *context, [[maybe_unused]] void *memory)
{
}

void *protobuf_arena_unpack(struct protobuf_arena *arena,
                            const ProtobufCMessageDescriptor *descriptor, struct carpool_text bytes,
                            size_t cap_bytes)
{
    if (arena->kept == NULL) {
        arena->kept = malloc(KEPT_BYTES);
        protobuf_arena_clear(arena);
    }
    ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = &arena->memory};
    arena->cap_bytes = cap_bytes;
    arena->exhausted = false;
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.size,
                                     (const uint8_t *)bytes.data);
}

void protobuf_arena_clear(struct protobuf_arena *arena)
{
    arena_free(&arena->memory);
    arena->memory.next = arena->kept;
    arena->memory.left_bytes = arena->kept != NULL ? KEPT_BYTES : 0;
}

void protobuf_arena_free(struct protobuf_arena *arena)
{
    arena_free(&arena->memory);
    free(arena->kept);
    arena->kept = NULL;
}
