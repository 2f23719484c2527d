#include "proto/json/write.h"

#include <ctype.h>
#include <unistr.h>

#include "proto/base/text.h"
#include "proto/json/base64.h"
#include "proto/json/null.h"
#include "proto/record/wire.h"

enum {
    BLOCK_BYTES = 16,
};

static void put_escape(struct buffer *out, uint8_t byte)
{
    static const char letters[UINT8_MAX + 1] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
    };
    static const char hex[] = "0123456789abcdef";
    if (letters[byte] != '\0') {
        buffer_append(out, (char[]){'\\', letters[byte]}, 2);
    } else {
        buffer_append(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 0xF]}, 6);
    }
}

static bool needs_escape(uint8_t byte)
{
    return (byte < ' ') | (byte == '"') | (byte == '\\');
}

/* With no early way out, the compiler makes a few vector instructions of it. */
static bool block_needs_escape(const uint8_t block[BLOCK_BYTES])
{
    uint8_t found = 0;
    for (size_t i = 0; i < BLOCK_BYTES; i++) {
        found |= needs_escape(block[i]);
    }
    return found != 0;
}

static size_t count_unescaped(const uint8_t *bytes, size_t size)
{
    size_t count = 0;
    while (size - count >= BLOCK_BYTES && !block_needs_escape(bytes + count)) {
        count += BLOCK_BYTES;
    }
    while (count < size && !needs_escape(bytes[count])) {
        count++;
    }
    return count;
}

static void put_escaped(struct buffer *out, const uint8_t *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const size_t count = count_unescaped(bytes + done, size - done);
        buffer_append(out, bytes + done, count);
        done += count;
        if (done < size) {
            put_escape(out, bytes[done++]);
        }
    }
}

void json_put_string(struct buffer *out, struct carpool_text text)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    wire_put_byte(out, '"');
    for (size_t done = 0; done < text.size;) {
        const uint8_t *bad = u8_check(bytes + done, text.size - done);
        const size_t end = bad != NULL ? (size_t)(bad - bytes) : text.size;
        put_escaped(out, bytes + done, end - done);
        if (bad != NULL) {
            buffer_append_string(out, "\uFFFD");
        }
        done = end + 1;
    }
    wire_put_byte(out, '"');
}

static void put_integer(struct buffer *out, int64_t integer)
{
    char digits[INTEGER_DIGITS];
    const struct carpool_text text = text_of_integer(integer, digits);
    buffer_append(out, text.data, text.size);
}

static int is_zero(int character)
{
    return character == '0';
}

static struct carpool_text take_while(struct carpool_text *rest, int (*matches)(int))
{
    struct carpool_text run = {rest->data, 0};
    while (run.size < rest->size && matches((unsigned char)run.data[run.size])) {
        run.size++;
    }
    *rest = (struct carpool_text){rest->data + run.size, rest->size - run.size};
    return run;
}

static bool take(struct carpool_text *rest, char character)
{
    const bool is_next = rest->size > 0 && rest->data[0] == character;
    *rest = (struct carpool_text){rest->data + is_next, rest->size - is_next};
    return is_next;
}

/* A config's rule or a plug-in's answer may be spelled as JSON forbids: "+1", "01", ".5" or "5.".
 */
static void put_decimal(struct buffer *out, struct carpool_text number)
{
    struct carpool_text rest = number;
    take_while(&rest, isspace);
    const bool is_negative = !take(&rest, '+') && take(&rest, '-');
    if (rest.size == 0 || isalpha((unsigned char)rest.data[0])) {
        json_put_string(out, number);
        return;
    }
    take_while(&rest, is_zero);
    const struct carpool_text whole = take_while(&rest, isdigit);
    take(&rest, '.');
    const struct carpool_text tail = take_while(&rest, isgraph); /* the fraction and the exponent */
    buffer_append(out, "-", is_negative);
    buffer_append(out, whole.size > 0 ? whole.data : "0", whole.size > 0 ? whole.size : 1);
    buffer_append(out, ".", tail.size > 0 && isdigit((unsigned char)tail.data[0]));
    buffer_append(out, tail.data, tail.size);
}

static bool has_line_break(struct carpool_text text)
{
    return text.size > 0 && (memchr(text.data, '\n', text.size) != NULL ||
                             memchr(text.data, '\r', text.size) != NULL);
}

/* A line break in a JSON document can only be between tokens, so it and the indent after it go. */
static void put_on_one_line(struct buffer *out, struct carpool_text json)
{
    if (!has_line_break(json)) {
        buffer_append(out, json.data, json.size);
        return;
    }
    char *const start = buffer_extend(out, json.size);
    if (start == NULL) {
        return;
    }
    char *end = start;
    bool is_skipping = false;
    for (size_t i = 0; i < json.size; i++) {
        const char byte = json.data[i];
        is_skipping =
            byte == '\n' || byte == '\r' || (is_skipping && (byte == ' ' || byte == '\t'));
        if (!is_skipping) {
            *end++ = byte;
        }
    }
    out->size -= json.size - (size_t)(end - start);
}

static void put_document(struct buffer *out, struct carpool_text json)
{
    const struct carpool_text bare = text_trim(json);
    if ((bare.size < json.size && text_is(bare, "null")) || json_null_is_wrapped(bare)) {
        buffer_append_string(out, "{" JSON_NULL_MEMBER ":");
        put_on_one_line(out, bare);
        wire_put_byte(out, '}');
    } else {
        put_on_one_line(out, json);
    }
}

void json_put_value(struct buffer *out, const struct carpool_value *value)
{
    switch (value->type) {
    case CARPOOL_INTEGER:
        put_integer(out, value->integer);
        break;
    case CARPOOL_BOOLEAN:
        buffer_append_string(out, value->integer != 0 ? "true" : "false");
        break;
    case CARPOOL_DECIMAL:
        put_decimal(out, value->text);
        break;
    case CARPOOL_TEXT:
        json_put_string(out, value->text);
        break;
    case CARPOOL_BYTES:
        wire_put_byte(out, '"');
        base64_put(out, value->text);
        wire_put_byte(out, '"');
        break;
    case CARPOOL_JSON:
        put_document(out, value->text);
        break;
    case CARPOOL_NULL:
    case CARPOOL_TYPE_COUNT:
        buffer_append_string(out, "null");
        break;
    }
}

void json_put_separator(struct buffer *out)
{
    if (out->size > 0 && out->data[out->size - 1] != '{' && out->data[out->size - 1] != '[') {
        wire_put_byte(out, ',');
    }
}

void json_put_name(struct buffer *out, struct carpool_text name)
{
    json_put_separator(out);
    json_put_string(out, name);
    wire_put_byte(out, ':');
}

void json_put_optional_member(struct buffer *out, const char *name, struct carpool_text text)
{
    if (text.size > 0) {
        json_put_name(out, text_of(name));
        json_put_string(out, text);
    }
}

static void put_members(struct buffer *out, struct carpool_row row)
{
    struct carpool_field field;
    while (carpool_row_next(&row, &field)) {
        json_put_name(out, field.name);
        json_put_value(out, &field.value);
    }
}

void json_put_row(struct buffer *out, struct carpool_row row)
{
    wire_put_byte(out, '{');
    put_members(out, row);
    wire_put_byte(out, '}');
}

static void put_shaped_row(struct buffer *out, struct carpool_row row, bool bare)
{
    struct carpool_field field;
    if (bare && carpool_row_next(&row, &field)) {
        json_put_value(out, &field.value);
    } else {
        json_put_row(out, row);
    }
}

static void put_row_list(struct buffer *out, struct carpool_rows rows, bool bare)
{
    struct carpool_row row;
    wire_put_byte(out, '[');
    while (carpool_rows_next(&rows, &row)) {
        json_put_separator(out);
        put_shaped_row(out, row, bare);
    }
    wire_put_byte(out, ']');
}

void json_put_rows(struct buffer *out, const struct carpool_answer *answer,
                   struct carpool_rows rows)
{
    struct carpool_row row;
    if (answer->many) {
        put_row_list(out, rows, answer->bare);
    } else if (carpool_rows_next(&rows, &row)) {
        put_shaped_row(out, row, answer->bare);
    } else {
        buffer_append_string(out, "null");
    }
}

void json_put_result(struct buffer *out, const struct carpool_answer *answer,
                     const struct carpool_result *result)
{
    wire_put_byte(out, '{');
    json_put_optional_member(out, "status", text_of(carpool_status_name(result->outcome.status)));
    json_put_optional_member(out, "message", result->outcome.message);
    json_put_optional_member(out, "field", result->outcome.field);
    json_put_optional_member(out, "sqlstate", result->outcome.sqlstate);
    if (result->rows.size > 0) {
        json_put_name(out, text_of("row"));
        json_put_rows(out, answer, result->rows);
    }
    wire_put_byte(out, '}');
}

void json_put_description(struct buffer *out, struct carpool_rows rows)
{
    struct carpool_row pipeline;
    wire_put_byte(out, '{');
    if (carpool_rows_next(&rows, &pipeline)) {
        put_members(out, pipeline);
    }
    json_put_name(out, text_of("fields"));
    put_row_list(out, rows, false);
    wire_put_byte(out, '}');
}
