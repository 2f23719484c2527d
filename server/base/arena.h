/* Arenas in the server, where running out of memory ends the process. */
#pragma once

#include "proto/base/arena.h"
#include "server/base/memory.h"

[[gnu::returns_nonnull]] void *arena_grow_or_abort(struct arena *arena, size_t size);

[[gnu::returns_nonnull]] static inline void *arena_take(struct arena *arena, size_t size)
{
    return arena_take_or(arena, size, arena_grow_or_abort);
}

/* A copy with a NUL after it. */
char *arena_string(struct arena *arena, struct carpool_text text);

struct carpool_text arena_copy(struct arena *arena, struct carpool_text text);

/* The result also ends in a NUL. */
[[gnu::format(printf, 2, 3)]] struct carpool_text arena_printf(struct arena *arena,
                                                               const char *format, ...);

[[gnu::format(printf, 2, 0)]] struct carpool_text
arena_vprintf(struct arena *arena, const char *format, va_list arguments);
