/* Memory that is handed out piece by piece and freed all at once. */
#pragma once

#include <stdarg.h>

#include "proto/carpool_types.h"

struct arena_block;

/* Starts zeroed, or with `next` and `left_bytes` naming aligned memory to use first. */
struct arena {
    char *next;
    size_t left_bytes;
    size_t grown_bytes;
    struct arena_block *blocks;
};

static inline size_t arena_round(size_t size)
{
    return (size + sizeof(int64_t) - 1) & ~(sizeof(int64_t) - 1);
}

/* For arena_take, when `size` is more than is left. */
[[gnu::returns_nonnull]] void *arena_take_new(struct arena *arena, size_t size);

/* Aligned for any of our structs, and not zeroed. */
[[gnu::returns_nonnull]] static inline void *arena_take(struct arena *arena, size_t size)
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

struct carpool_text arena_copy(struct arena *arena, struct carpool_text text);

/* The result also ends in a NUL. */
[[gnu::format(printf, 2, 3)]] struct carpool_text arena_printf(struct arena *arena,
                                                               const char *format, ...);

[[gnu::format(printf, 2, 0)]] struct carpool_text
arena_vprintf(struct arena *arena, const char *format, va_list arguments);

void arena_free(struct arena *arena);
