#include "proto/protobuf/arena.h"

#include <stdlib.h>

enum {
    BLOCK_BYTES = 2 << 20,
    ALIGNMENT_BYTES = 8,
};

struct protobuf_block {
    struct protobuf_block *older;
    size_t size_bytes;
    char bytes[];
};

static bool add_block(struct protobuf_arena *arena, size_t needed_bytes)
{
    const size_t size = needed_bytes > BLOCK_BYTES ? needed_bytes : BLOCK_BYTES;
    struct protobuf_block *block =
        size <= arena->allowance_bytes ? malloc(sizeof *block + size) : NULL;
    if (block == NULL) {
        arena->exhausted = true;
        return false;
    }
    *block = (struct protobuf_block){.older = arena->blocks, .size_bytes = size};
    arena->blocks = block;
    arena->next = block->bytes;
    arena->left_bytes = size;
    arena->allowance_bytes -= size;
    return true;
}

static void *take(void *context, size_t size)
{
    struct protobuf_arena *arena = context;
    const size_t rounded = (size + ALIGNMENT_BYTES - 1) & ~(size_t)(ALIGNMENT_BYTES - 1);
    if (rounded >= arena->left_bytes && !add_block(arena, rounded)) {
        return NULL;
    }
    arena->next += rounded;
    arena->left_bytes -= rounded;
    return arena->next - rounded;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *protobuf_arena_unpack(struct protobuf_arena *arena,
                            const ProtobufCMessageDescriptor *descriptor, struct carpool_text bytes,
                            size_t cap_bytes)
{
    ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = arena};
    arena->allowance_bytes = cap_bytes;
    arena->exhausted = false;
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.size,
                                     (const uint8_t *)bytes.data);
}

static void drop_newest(struct protobuf_arena *arena)
{
    struct protobuf_block *block = arena->blocks;
    arena->blocks = block->older;
    free(block);
}

void protobuf_arena_clear(struct protobuf_arena *arena)
{
    while (arena->blocks != NULL &&
           (arena->blocks->older != NULL || arena->blocks->size_bytes > BLOCK_BYTES)) {
        drop_newest(arena);
    }
    arena->next = arena->blocks != NULL ? arena->blocks->bytes : NULL;
    arena->left_bytes = arena->blocks != NULL ? BLOCK_BYTES : 0;
}

void protobuf_arena_free(struct protobuf_arena *arena)
{
    while (arena->blocks != NULL) {
        drop_newest(arena);
    }
    *arena = (struct protobuf_arena){0};
}
