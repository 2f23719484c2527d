/* Small helpers for borrowed text. */
#pragma once

#include <string.h>
#include <strings.h>

#include "proto/carpool_types.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define DIGITS "0123456789"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

/* What a pipeline's name is made of, so that it goes into a URL as it is. */
#define NAME_CHARACTERS WORD_CHARACTERS "-."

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

/* For text with no NUL in it, such as a header or a name. */
static inline bool text_equal_in_any_case(struct carpool_text a, struct carpool_text b)
{
    return a.size == b.size && (a.size == 0 || strncasecmp(a.data, b.data, a.size) == 0);
}

static inline bool text_starts_with(struct carpool_text text, const char *prefix)
{
    return text.size >= strlen(prefix) &&
           text_is((struct carpool_text){text.data, strlen(prefix)}, prefix);
}

/* All but the first `count` bytes, which it must have. */
static inline struct carpool_text text_after(struct carpool_text text, size_t count)
{
    return (struct carpool_text){text.data + count, text.size - count};
}

/* Without the byte-order mark that some editors put before UTF-8. */
static inline struct carpool_text text_without_bom(struct carpool_text text)
{
    static const char bom[] = "\xEF\xBB\xBF";
    return text_starts_with(text, bom) ? text_after(text, strlen(bom)) : text;
}

static inline bool text_is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\r' || character == '\n';
}

/* Without the spaces, tabs and line breaks at either end. */
static inline struct carpool_text text_trim(struct carpool_text text)
{
    while (text.size > 0 && text_is_space(text.data[0])) {
        text = text_after(text, 1);
    }
    while (text.size > 0 && text_is_space(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

enum {
    INTEGER_DIGITS = sizeof "-9223372036854775808" - 1,
};

/* In decimal, with `digits` as the memory. */
static inline struct carpool_text text_of_integer(int64_t integer,
                                                  char digits[static INTEGER_DIGITS])
{
    char *end = digits + INTEGER_DIGITS;
    char *start = end;
    uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do {
        *--start = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (integer < 0) {
        *--start = '-';
    }
    return (struct carpool_text){start, (size_t)(end - start)};
}
