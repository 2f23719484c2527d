#include "proto/base/arena.h"

#include <stdlib.h>

enum {
    SMALLEST_BLOCK_BYTES = 256,
    LARGEST_BLOCK_BYTES = 64 << 10,
};

struct arena_block {
    struct arena_block *next;
    char memory[];
};

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = malloc(sizeof *block + size);
    if (block == NULL) {
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    arena->grown_bytes += size;
    return block->memory;
}

void *arena_grow(struct arena *arena, size_t size)
{
    size_t block_bytes = SMALLEST_BLOCK_BYTES + arena->grown_bytes;
    if (block_bytes > LARGEST_BLOCK_BYTES) {
        block_bytes = LARGEST_BLOCK_BYTES;
    }
    if (size > block_bytes / 2) {
        return add_block(arena, size);
    }
    char *block = add_block(arena, block_bytes);
    if (block != NULL) {
        arena->next = block + size;
        arena->left_bytes = block_bytes - size;
    }
    return block;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
