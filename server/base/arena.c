#include "server/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/memory.h"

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
    struct arena_block *block = memory_resize(NULL, sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->grown_bytes += size;
    return block->memory;
}

void *arena_take_new(struct arena *arena, size_t size)
{
    size_t block_bytes = SMALLEST_BLOCK_BYTES + arena->grown_bytes;
    if (block_bytes > LARGEST_BLOCK_BYTES) {
        block_bytes = LARGEST_BLOCK_BYTES;
    }
    if (size > block_bytes / 2) {
        return add_block(arena, size);
    }
    char *block = add_block(arena, block_bytes);
    arena->next = block + size;
    arena->left_bytes = block_bytes - size;
    return block;
}

struct carpool_text arena_copy(struct arena *arena, struct carpool_text text)
{
    if (text.size == 0) {
        return (struct carpool_text){"", 0};
    }
    char *copy = arena_take(arena, text.size);
    memcpy(copy, text.data, text.size);
    return (struct carpool_text){copy, text.size};
}

struct carpool_text arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    char *text = NULL;
    const int size = vasprintf(&text, format, arguments);
    memory_require(size >= 0);
    struct carpool_text copy = arena_copy(arena, (struct carpool_text){text, (size_t)size + 1});
    copy.size--;
    free(text);
    return copy;
}

struct carpool_text arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const struct carpool_text text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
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
