/* Memory that is handed out piece by piece and freed all at once. */
#pragma once

#include "proto/carpool_types.h"

struct arena_block;

/* Starts zeroed, or with `next` and `left_bytes` naming aligned memory to use first. */
struct arena {
    char *next;
    size_t left_bytes;
    size_t grown_bytes; /* what it has allocated */
    struct arena_block *blocks;
};

static inline size_t arena_round(size_t size)
{
    return (size + sizeof(int64_t) - 1) & ~(sizeof(int64_t) - 1);
}

/* For arena_try_take, when `size` is more than is left. */
void *arena_take_new(struct arena *arena, size_t size);

/* Aligned for any of our structs, and not zeroed. NULL if memory ran out. */
static inline void *arena_try_take(struct arena *arena, size_t size)
{
    size = arena_round(size > 0 ? size : 1);
    if (size > arena->left_bytes) {
        return arena_take_new(arena, size);
    }
    void *piece = arena->next;
    arena->next += size;
    arena->left_bytes -= size;
    return piece;
}

void arena_free(struct arena *arena);
