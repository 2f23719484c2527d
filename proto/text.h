/* Small helpers for borrowed text. */
#pragma once

#include <string.h>

#include "proto/carpool_types.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The two arguments of a "%.*s". */
#define TEXT_ARGS(text) (int)(text).size, (text).data

static inline struct carpool_text text_of(const char *string)
{
    return (struct carpool_text){string, strlen(string)};
}

static inline bool text_equal(struct carpool_text a, struct carpool_text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Byte by byte, as the "C" collation. */
static inline int text_compare(struct carpool_text a, struct carpool_text b)
{
    const size_t shared = a.size < b.size ? a.size : b.size;
    const int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool text_is(struct carpool_text text, const char *string)
{
    return text_equal(text, text_of(string));
}
