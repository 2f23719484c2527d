#include "proto/json/read.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistr.h>
#include <yajl/yajl_parse.h>

#include "proto/base/text.h"
#include "proto/json/null.h"

struct json_parser {
    struct json_reading *reading;
    struct carpool_text json;
    struct buffer *out;
    yajl_handle yajl;
    size_t depth;      /* the objects and arrays that are open */
    size_t item_depth; /* the depth at which items stand: 1 in a list, else 0 */
    size_t row_start;
    size_t nested_start; /* where in `json` the open field's object or array began */
    struct carpool_text name;
    char name_bytes[UINT8_MAX];
};

enum {
    ESCAPE_BYTES = sizeof "\\u0000" - 1,
    LONGEST_INTEGER_BYTES = sizeof "-9223372036854775808" - 1,
};

/* Always false, which also stops yajl. */
[[gnu::format(printf, 4, 5)]] static bool refuse(struct json_parser *parser, size_t offset,
                                                 enum carpool_status status, const char *format,
                                                 ...)
{
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset && i < parser->json.size; i++) {
        const bool continues_character = (parser->json.data[i] & 0xC0) == 0x80;
        line += parser->json.data[i] == '\n';
        column = parser->json.data[i] == '\n' ? 1 : column + !continues_character;
    }
    char cause[JSON_MESSAGE_BYTES - 64];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    parser->reading->status = status;
    (void)snprintf(parser->reading->message, JSON_MESSAGE_BYTES, "%s (line %zu, column %zu)", cause,
                   line, column);
    return false;
}

/* The last byte of the token that yajl has just read. */
static size_t position(const struct json_parser *parser)
{
    const size_t consumed = yajl_get_bytes_consumed(parser->yajl);
    return consumed > 0 ? consumed - 1 : 0;
}

static bool wants_keys(const struct json_parser *parser)
{
    return parser->reading->shape == JSON_KEY || parser->reading->shape == JSON_KEYS;
}

static bool refuse_shape(struct json_parser *parser)
{
    static const char *const expected[] = {
        [JSON_WRITE] = "a JSON object",
        [JSON_WRITES] = "a JSON object, or an array of objects",
        [JSON_KEY] = "a key",
        [JSON_KEYS] = "a JSON array of keys",
    };
    return refuse(parser, position(parser), CARPOOL_INVALID, "expected %s",
                  expected[parser->reading->shape]);
}

static bool begin_item(struct json_parser *parser, bool is_object)
{
    struct json_reading *reading = parser->reading;
    if ((!is_object && !wants_keys(parser)) || (reading->shape == JSON_KEYS && !reading->is_list)) {
        return refuse_shape(parser);
    }
    if (reading->item_count == CARPOOL_MAX_ITEMS) {
        return refuse(parser, position(parser), CARPOOL_TOO_LARGE,
                      "a list holds at most %d items; send several", CARPOOL_MAX_ITEMS);
    }
    reading->item_count++;
    request_put_item(parser->out, &reading->item);
    reading->item.sequence += reading->item.has_sequence && reading->item.sequence < INT64_MAX;
    parser->row_start = row_begin(parser->out);
    buffer_append(parser->out, reading->leading.data, reading->leading.size);
    parser->name.size = 0;
    return true;
}

static bool is_in_nested_value(const struct json_parser *parser)
{
    return parser->depth > parser->item_depth + 1;
}

static int put_scalar(struct json_parser *parser, struct carpool_value value)
{
    const bool is_item = parser->depth == parser->item_depth;
    if (is_in_nested_value(parser)) {
        return true;
    }
    if (is_item && !begin_item(parser, false)) {
        return false;
    }
    row_put_field(parser->out, parser->name, &value);
    if (is_item) {
        row_end(parser->out, parser->row_start);
    }
    return true;
}

static int on_null(void *parser)
{
    return put_scalar(parser, (struct carpool_value){.type = CARPOOL_NULL});
}

static int on_boolean(void *parser, int truth)
{
    return put_scalar(parser, (struct carpool_value){.type = CARPOOL_BOOLEAN, .integer = truth});
}

/* "-0" is left as digits: a float column keeps that sign. */
static bool parse_integer(struct carpool_text number, int64_t *integer)
{
    if (number.size > LONGEST_INTEGER_BYTES || text_is(number, "-0")) {
        return false;
    }
    char digits[LONGEST_INTEGER_BYTES + 1] = {0};
    memcpy(digits, number.data, number.size);
    char *end = NULL;
    errno = 0;
    *integer = strtoll(digits, &end, 10);
    return errno == 0 && *end == '\0';
}

static int on_number(void *parser, const char *digits, size_t size)
{
    struct carpool_value value = {.text = {digits, size}};
    value.type = parse_integer(value.text, &value.integer) ? CARPOOL_INTEGER : CARPOOL_DECIMAL;
    return put_scalar(parser, value);
}

static int on_string(void *parser, const unsigned char *string, size_t size)
{
    const struct carpool_text text = {(const char *)string, size};
    return put_scalar(parser, (struct carpool_value){.type = CARPOOL_TEXT, .text = text});
}

static int on_name(void *context, const unsigned char *name, size_t size)
{
    struct json_parser *parser = context;
    if (is_in_nested_value(parser)) {
        return true;
    }
    /* A row would take a field with no name for a part of the key. */
    if (size == 0) {
        return refuse(parser, position(parser), CARPOOL_INVALID, "a field's name is empty");
    }
    parser->name.size = size < sizeof parser->name_bytes ? size : sizeof parser->name_bytes;
    memcpy(parser->name_bytes, name, parser->name.size);
    return true;
}

static int open_container(struct json_parser *parser, bool is_object)
{
    const enum json_shape shape = parser->reading->shape;
    const size_t depth = parser->depth++;
    if (depth == 0 && !is_object && (shape == JSON_WRITES || shape == JSON_KEYS)) {
        parser->reading->is_list = true;
        parser->item_depth = 1;
    } else if (depth == parser->item_depth) {
        return begin_item(parser, is_object);
    } else if (depth == parser->item_depth + 1) {
        parser->nested_start = position(parser);
    } else if (depth - parser->item_depth > CARPOOL_MAX_JSON_DEPTH) {
        return refuse(parser, position(parser), CARPOOL_TOO_LARGE,
                      "a value is nested more than %d levels deep", CARPOOL_MAX_JSON_DEPTH);
    }
    return true;
}

static int on_object(void *parser)
{
    return open_container(parser, true);
}

static int on_array(void *parser)
{
    return open_container(parser, false);
}

static int on_close(void *context)
{
    struct json_parser *parser = context;
    parser->depth--;
    if (parser->depth == parser->item_depth) {
        row_end(parser->out, parser->row_start);
    } else if (parser->depth == parser->item_depth + 1) {
        struct carpool_text nested = {parser->json.data + parser->nested_start,
                                      position(parser) + 1 - parser->nested_start};
        if (json_null_is_wrapped(nested)) {
            json_null_unwrap(nested, &nested);
        }
        return put_scalar(parser, (struct carpool_value){.type = CARPOOL_JSON, .text = nested});
    }
    return true;
}

/* Which half of a surrogate pair the escape at `offset` is: 1 or 2, else 0. */
static int surrogate_half(struct carpool_text json, size_t offset)
{
    if (json.size < offset + ESCAPE_BYTES || strncasecmp(json.data + offset, "\\ud", 3) != 0) {
        return 0;
    }
    const char digit = json.data[offset + 3];
    if (digit == '\0' || strchr("89abcdefABCDEF", digit) == NULL) {
        return 0;
    }
    return strchr("89abAB", digit) != NULL ? 1 : 2;
}

/* yajl would turn a lone surrogate into "?", and two different keys into one. */
static bool check_surrogates(struct json_parser *parser)
{
    const struct carpool_text json = parser->json;
    for (size_t offset = 0; offset < json.size;) {
        const char *escape = memchr(json.data + offset, '\\', json.size - offset);
        if (escape == NULL) {
            break;
        }
        offset = (size_t)(escape - json.data);
        const int half = surrogate_half(json, offset);
        if (half == 2 || (half == 1 && surrogate_half(json, offset + ESCAPE_BYTES) != 2)) {
            return refuse(parser, offset, CARPOOL_INVALID,
                          "a \\u escape is half of a surrogate pair, without its other half");
        }
        offset += half == 1 ? 2 * ESCAPE_BYTES : 2;
    }
    return true;
}

/* yajl's own check lets overlong forms through. */
static bool check_encoding(struct json_parser *parser)
{
    const uint8_t *bytes = (const uint8_t *)parser->json.data;
    const uint8_t *bad = u8_check(bytes, parser->json.size);
    return bad == NULL ||
           refuse(parser, (size_t)(bad - bytes), CARPOOL_INVALID, "the JSON is not valid UTF-8");
}

static bool refuse_syntax(struct json_parser *parser, size_t offset)
{
    unsigned char *error = yajl_get_error(parser->yajl, false, NULL, 0);
    const char *cause = error != NULL ? strstr((const char *)error, ": ") : NULL;
    cause = cause != NULL ? cause + 2 : "unreadable";
    size_t size = strcspn(cause, "\n");
    size -= size > 0 && cause[size - 1] == '.';
    refuse(parser, offset, CARPOOL_INVALID, "broken JSON: %.*s", (int)size, cause);
    yajl_free_error(parser->yajl, error);
    return false;
}

/* yajl overlooks a string that opens after the document and never closes. A line break, which no
 * string may hold, makes it notice. */
static yajl_status finish(yajl_handle yajl)
{
    const yajl_status status = yajl_complete_parse(yajl);
    return status == yajl_status_ok ? yajl_parse(yajl, (const unsigned char *)"\n", 1) : status;
}

static bool parse(struct json_parser *parser)
{
    const struct carpool_text json = parser->json;
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
    yajl_status status = yajl_parse(parser->yajl, (const unsigned char *)json.data, json.size);
    if (status == yajl_status_error) {
        return refuse_syntax(parser, position(parser));
    }
    if (status == yajl_status_ok) {
        status = finish(parser->yajl);
    }
    return status == yajl_status_error ? refuse_syntax(parser, json.size)
                                       : status == yajl_status_ok;
}

bool json_read_items(struct json_reading *reading, struct carpool_text json, struct buffer *out)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_name,
        .yajl_end_map = on_close,
        .yajl_start_array = on_array,
        .yajl_end_array = on_close,
    };
    const size_t start = out->size;
    reading->item_count = 0;
    reading->is_list = false;
    reading->status = CARPOOL_OK;
    reading->message[0] = '\0';
    struct json_parser parser = {.reading = reading, .out = out};
    parser.json = json.size > 0 ? text_without_bom(json) : text_of("");
    parser.name.data = parser.name_bytes;
    parser.yajl = yajl_alloc(&callbacks, NULL, &parser);
    const bool read = check_encoding(&parser) && check_surrogates(&parser) && parse(&parser) &&
                      (!out->failed || refuse(&parser, 0, CARPOOL_INTERNAL, "out of memory"));
    yajl_free(parser.yajl);
    if (!read) {
        out->size = start;
    }
    return read;
}
