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

/* Takes `size` from new memory. NULL if memory ran out. */
void *arena_grow(struct arena *arena, size_t size);

/* Aligned for any of our structs, and not zeroed. `grow` wraps arena_grow with the caller's limits
 * and its answer to a lack of memory, so that these cost nothing while there is room. */
[[gnu::always_inline]] static inline void *
arena_take_or(struct arena *arena, size_t size, void *(*grow)(struct arena *arena, size_t size))
{
    size = arena_round(size > 0 ? size : 1);
    if (size > arena->left_bytes) {
        return grow(arena, size);
    }
    void *piece = arena->next;
    arena->next += size;
    arena->left_bytes -= size;
    return piece;
}

void arena_free(struct arena *arena);
