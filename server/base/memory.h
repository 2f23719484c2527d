/* The server's allocations. What it holds is bounded, so running out of memory ends the process. */
#pragma once

#include <stdarg.h>

#include "proto/carpool_types.h"

enum {
    MEMORY_PAGE_BYTES = 4096,
};

/* Zeroed. */
[[gnu::returns_nonnull]] void *memory_new(size_t count, size_t size);

[[gnu::returns_nonnull]] void *memory_resize(void *memory, size_t size);

[[gnu::returns_nonnull]] char *memory_string(const char *string);

[[gnu::returns_nonnull, gnu::format(printf, 1, 2)]] char *memory_printf(const char *format, ...);
[[gnu::format(printf, 1, 0)]] char *memory_vprintf(const char *format, va_list arguments);

/* Zeroed pages that are resident only once written, and go straight back to the system. */
[[gnu::returns_nonnull]] void *memory_map(size_t size);

/* The same for memory that will all be used, and at random, which huge pages make quicker. */
[[gnu::returns_nonnull]] void *memory_map_table(size_t size);

void memory_unmap(void *memory, size_t size);

/* Ends the process unless `allocated`. For a buffer's `failed`, or a library's result. */
void memory_require(bool allocated);
