#include "server/core/schema/json_text.h"

#include "proto/base/text.h"
#include "proto/json/write.h"
#include "server/core/schema/decimal.h"

/* Frees the buffer. */
static struct carpool_text move_to_arena(struct arena *arena, struct buffer *buffer)
{
    memory_require(!buffer->failed);
    const struct carpool_text copy = arena_copy(arena, buffer_text(buffer));
    buffer_free(buffer);
    return copy;
}

struct carpool_text json_text_quote(struct arena *arena, struct carpool_text text)
{
    struct buffer out = {0};
    json_put_string(&out, text);
    return move_to_arena(arena, &out);
}

bool json_text_is_too_deep(struct carpool_text json)
{
    int depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < json.size && depth <= CARPOOL_MAX_JSON_DEPTH; i++) {
        const char character = json.data[i];
        if (character == '\\') {
            i++;
        } else if (character == '"') {
            in_string = !in_string;
        } else if (!in_string) {
            depth +=
                (character == '[' || character == '{') - (character == ']' || character == '}');
        }
    }
    return depth > CARPOOL_MAX_JSON_DEPTH;
}

static bool is_punctuation(char character)
{
    return character == '[' || character == ']' || character == ',' || character == '"';
}

static bool has_fraction_or_exponent(struct carpool_text text)
{
    return memchr(text.data, '.', text.size) != NULL || memchr(text.data, 'e', text.size) != NULL ||
           memchr(text.data, 'E', text.size) != NULL;
}

/* What is not a whole number is left for PostgreSQL to refuse. */
static void put_plain_integer(struct buffer *out, struct carpool_text text)
{
    struct decimal decimal;
    int64_t integer = 0;
    char digits[INTEGER_DIGITS];
    if (decimal_parse(text, &decimal) && decimal_is_whole(&decimal) &&
        decimal_to_integer(&decimal, &integer)) {
        text = text_of_integer(integer, digits);
    }
    buffer_append(out, text.data, text.size);
}

struct carpool_text json_text_with_plain_integers(struct arena *arena, struct carpool_text json)
{
    if (!has_fraction_or_exponent(json)) {
        return json;
    }
    struct buffer out = {0};
    size_t start = 0;
    for (size_t end = 0; end < json.size; end++) {
        if (is_punctuation(json.data[end])) {
            put_plain_integer(&out, (struct carpool_text){json.data + start, end - start});
            buffer_append(&out, json.data + end, 1);
            start = end + 1;
        }
    }
    buffer_append(&out, json.data + start, json.size - start);
    return move_to_arena(arena, &out);
}
