#include "server/base/arena.h"

#include <stdlib.h>

#include "proto/base/text.h"

void *arena_grow_or_abort(struct arena *arena, size_t size)
{
    void *piece = arena_grow(arena, size);
    memory_require(piece != NULL);
    return piece;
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

char *arena_string(struct arena *arena, struct carpool_text text)
{
    char *copy = arena_take(arena, text.size + 1);
    *(char *)mempcpy(copy, text.data, text.size) = '\0';
    return copy;
}

struct carpool_text arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    char *text = memory_vprintf(format, arguments);
    const struct carpool_text copy = text_of(arena_string(arena, text_of(text)));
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
