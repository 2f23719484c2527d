#include "server/core/schema/convert.h"

#include <ctype.h>
#include <strings.h>
#include <unistr.h>

#include "proto/json/base64.h"
#include "proto/json/null.h"
#include "proto/record/row.h"
#include "server/core/schema/dates.h"
#include "server/core/schema/decimal.h"
#include "server/core/schema/json_text.h"

/* The codes that PostgreSQL would give for the same mistakes. */
#define SQLSTATE_BAD_TEXT "22P02"
#define SQLSTATE_BAD_DATE "22007"
#define SQLSTATE_TOO_LONG "22001"
#define SQLSTATE_OUT_OF_RANGE "22003"
#define SQLSTATE_BAD_CHARACTER "22021"
#define SQLSTATE_CHECK_VIOLATION "23514"
#define SQLSTATE_WRONG_TYPE "42804"

enum {
    UUID_DIGITS = 32,
    UUID_SIZE = 36,
};

bool checker_refuse(struct checker *checker, struct carpool_text field, const char *sqlstate,
                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct carpool_text message = arena_vprintf(checker->arena, format, arguments);
    va_end(arguments);
    if (field.size > 0) {
        message = arena_printf(checker->arena, "%.*s %s", TEXT_ARGS(field), message.data);
    }
    checker->problem = (struct carpool_outcome){CARPOOL_INVALID, message, field, text_of(sqlstate)};
    return false;
}

bool convert_is_text(struct carpool_text text)
{
    return text.size == 0 || (u8_check((const uint8_t *)text.data, text.size) == NULL &&
                              memchr(text.data, '\0', text.size) == NULL);
}

struct carpool_text convert_printable(struct carpool_text name)
{
    return convert_is_text(name) ? name : text_of("(not text)");
}

static bool set_bytes(struct cell *cell, struct carpool_text bytes)
{
    cell->form = CELL_BYTES;
    cell->bytes = bytes.data;
    cell->size = (uint32_t)bytes.size;
    return true;
}

static bool set_integer(struct cell *cell, int64_t integer)
{
    cell->form = CELL_INTEGER;
    cell->integer = integer;
    return true;
}

static bool is_spelled(const struct carpool_value *value)
{
    return value->type == CARPOOL_TEXT || value->type == CARPOOL_DECIMAL;
}

static bool refuse_type(struct checker *checker, const struct field *field, const char *wanted)
{
    return checker_refuse(checker, field->name, SQLSTATE_WRONG_TYPE, "must be %s", wanted);
}

static bool refuse_text(struct checker *checker, const struct field *field, const char *wanted)
{
    return checker_refuse(checker, field->name, SQLSTATE_BAD_TEXT, "must be %s", wanted);
}

static bool to_integer(struct checker *checker, const struct field *field,
                       const struct carpool_value *value, struct cell *cell)
{
    int64_t integer = value->integer;
    bool fits = true;
    if (is_spelled(value)) {
        struct decimal decimal;
        if (!decimal_parse(value->text, &decimal) || !decimal_is_whole(&decimal)) {
            return refuse_text(checker, field, "an integer");
        }
        fits = decimal_to_integer(&decimal, &integer);
    } else if (value->type != CARPOOL_INTEGER) {
        return refuse_type(checker, field, "an integer");
    }
    if (!fits || integer < field->lowest || integer > field->highest) {
        return checker_refuse(checker, field->name, SQLSTATE_OUT_OF_RANGE,
                              "is out of range for type %s", field->sql_type);
    }
    return set_integer(cell, integer);
}

static bool to_boolean(struct checker *checker, const struct field *field,
                       const struct carpool_value *value, struct cell *cell)
{
    static const char *const spellings[] = {"false", "true", "f",   "t",  "no", "yes",
                                            "n",     "y",    "off", "on", "0",  "1"};
    if (value_is_integral(value->type) && (value->integer == 0 || value->integer == 1)) {
        return set_integer(cell, value->integer);
    }
    if (value->type != CARPOOL_TEXT) {
        return refuse_type(checker, field, "true or false");
    }
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strlen(spellings[i]) == value->text.size &&
            strncasecmp(spellings[i], value->text.data, value->text.size) == 0) {
            return set_integer(cell, i % 2 == 1);
        }
    }
    return refuse_text(checker, field, "true or false");
}

static bool to_text(struct checker *checker, const struct field *field,
                    const struct carpool_value *value, struct cell *cell)
{
    if (value->type == CARPOOL_INTEGER) {
        char *digits = arena_take(checker->arena, INTEGER_DIGITS);
        return set_bytes(cell, text_of_integer(value->integer, digits));
    }
    if (!is_spelled(value)) {
        return refuse_type(checker, field, field->type == FIELD_DECIMAL ? "a number" : "text");
    }
    return set_bytes(cell, value->text);
}

/* Takes PostgreSQL's spellings: either case, braces, and a hyphen after any four digits. */
static bool normalise_uuid(struct carpool_text text, char normal[static UUID_SIZE])
{
    if (text.size >= 2 && text.data[0] == '{' && text.data[text.size - 1] == '}') {
        text = (struct carpool_text){text.data + 1, text.size - 2};
    }
    const char *at = text.data;
    const char *end = at + text.size;
    for (int digit = 0; digit < UUID_DIGITS; digit++) {
        if (digit > 0 && digit % 4 == 0 && at < end && *at == '-') {
            at++;
        }
        if (at == end || !isxdigit((unsigned char)*at)) {
            return false;
        }
        if (digit == 8 || digit == 12 || digit == 16 || digit == 20) {
            *normal++ = '-';
        }
        *normal++ = (char)tolower((unsigned char)*at++);
    }
    return at == end;
}

static bool to_uuid(struct checker *checker, const struct field *field,
                    const struct carpool_value *value, struct cell *cell)
{
    char *normal = arena_take(checker->arena, UUID_SIZE);
    if (!is_spelled(value) || !normalise_uuid(value->text, normal)) {
        return refuse_text(checker, field, "a uuid");
    }
    return set_bytes(cell, (struct carpool_text){normal, UUID_SIZE});
}

static bool to_bytes(struct checker *checker, const struct field *field,
                     const struct carpool_value *value, struct cell *cell)
{
    if (value->type == CARPOOL_BYTES) {
        return set_bytes(cell, value->text);
    }
    if (value->type != CARPOOL_TEXT) {
        return refuse_type(checker, field, "bytes, or text in base64");
    }
    char *bytes = arena_take(checker->arena, value->text.size);
    size_t size = 0;
    if (!base64_read(value->text, bytes, &size)) {
        return refuse_text(checker, field, "base64");
    }
    return set_bytes(cell, (struct carpool_text){bytes, size});
}

static bool set_json(struct checker *checker, const struct field *field, struct carpool_text json,
                     struct cell *cell)
{
    if (json_text_is_too_deep(json)) {
        checker_refuse(checker, field->name, "", "is nested more than %d levels deep",
                       CARPOOL_MAX_JSON_DEPTH);
        checker->problem.status = CARPOOL_TOO_LARGE;
        return false;
    }
    return set_bytes(cell, json);
}

static bool to_json(struct checker *checker, const struct field *field,
                    const struct carpool_value *value, struct cell *cell)
{
    switch (value->type) {
    case CARPOOL_JSON:
    case CARPOOL_DECIMAL:
        return text_is(value->text, JSON_NULL_BESIDE_SQL_NULL)
                   ? set_bytes(cell, text_of("null"))
                   : set_json(checker, field, value->text, cell);
    case CARPOOL_TEXT:
        return set_bytes(cell, json_text_quote(checker->arena, value->text));
    case CARPOOL_BOOLEAN:
        return set_bytes(cell, text_of(value->integer != 0 ? "true" : "false"));
    case CARPOOL_INTEGER:
        return to_text(checker, field, value, cell);
    default:
        return refuse_type(checker, field, "JSON");
    }
}

/* As in [0:2]={7,8,9}, an array's literal with its bounds. */
static bool starts_with_bounds(struct carpool_text text)
{
    size_t at = 1;
    while (at < text.size && (isdigit((unsigned char)text.data[at]) || text.data[at] == '-')) {
        at++;
    }
    return at < text.size && text.data[at] == ':';
}

/* The cell is JSON: an array, or a string that holds a literal. */
static bool to_array(struct checker *checker, const struct field *field,
                     const struct carpool_value *value, struct cell *cell)
{
    struct carpool_text json = text_trim(value->text);
    const bool is_text = value->type == CARPOOL_TEXT;
    const bool is_json = value->type == CARPOOL_JSON;
    if ((is_text || is_json) && text_starts_with(json, "[") && !starts_with_bounds(json)) {
        if (field->has_integer_elements) {
            json = json_text_with_plain_integers(checker->arena, json);
        }
        return set_json(checker, field, json, cell);
    }
    if (is_text) {
        return set_bytes(cell, json_text_quote(checker->arena, json));
    }
    return is_json && text_starts_with(json, "\"") ? set_json(checker, field, json, cell)
                                                   : refuse_type(checker, field, "a JSON array");
}

/* A text that becomes a JSON string has its NUL characters escaped. */
static bool has_valid_characters(const struct field *field, const struct carpool_value *value)
{
    if (field->type == FIELD_JSON && value->type == CARPOOL_TEXT) {
        return u8_check((const uint8_t *)value->text.data, value->text.size) == NULL;
    }
    return value->type == CARPOOL_BYTES || convert_is_text(value->text);
}

static bool check_dates(struct checker *checker, const struct field *field,
                        const struct carpool_value *value)
{
    const bool is_list = field->type != FIELD_DATE && field->type != FIELD_TIMESTAMP;
    return !dates_depend_on_order(value->text, is_list) ||
           checker_refuse(checker, field->name, SQLSTATE_BAD_DATE,
                          "has an ambiguous date, with no order stated for day and month; send "
                          "ISO dates (YYYY-MM-DD), or set DateStyle to DMY or MDY for carpoold's "
                          "connection (PGDATESTYLE), role or database");
}

/* A "char" prints a byte that is not ASCII as \ooo, and reads that back. */
static bool check_not_cut(struct checker *checker, const struct field *field,
                          const struct cell *cell)
{
    const uint32_t most = field->size.cut_at_bytes;
    return most == 0 || cell->size <= most ||
           (cell->size == strlen("\\ooo") && cell->bytes[0] == '\\') ||
           checker_refuse(checker, field->name, SQLSTATE_TOO_LONG, "is too long for type %s",
                          field->sql_type);
}

bool convert_value(struct checker *checker, const struct field *field,
                   const struct carpool_value *value, struct cell *cell)
{
    *cell = (struct cell){.field = cell->field, .form = CELL_NULL};
    if (value->type == CARPOOL_NULL) {
        return true;
    }
    if (!has_valid_characters(field, value)) {
        return checker_refuse(checker, field->name, SQLSTATE_BAD_CHARACTER,
                              "must be UTF-8 with no NUL character");
    }
    if (field->needs_iso_dates && !check_dates(checker, field, value)) {
        return false;
    }
    switch (field->type) {
    case FIELD_INTEGER:
        return to_integer(checker, field, value, cell);
    case FIELD_BOOLEAN:
        return to_boolean(checker, field, value, cell);
    case FIELD_UUID:
        return to_uuid(checker, field, value, cell);
    case FIELD_BYTES:
        return to_bytes(checker, field, value, cell);
    case FIELD_JSON:
        return to_json(checker, field, value, cell);
    case FIELD_ARRAY:
        return to_array(checker, field, value, cell);
    default:
        return to_text(checker, field, value, cell) && check_not_cut(checker, field, cell);
    }
}

/* Most rules are small whole numbers, and then an integer needs no decimal arithmetic. */
static bool parse_small(const char *bound, int64_t *integer)
{
    enum {
        MOST_DIGITS = 18
    };
    int count = 0;
    for (*integer = 0; count < MOST_DIGITS && bound[count] >= '0' && bound[count] <= '9'; count++) {
        *integer = *integer * 10 + (bound[count] - '0');
    }
    return bound[count] == '\0';
}

/* Sets `order` to the sign of `cell` less `bound`. False if the cell is not a finite number. */
static bool compare_with_bound(const struct cell *cell, const char *bound, int *order)
{
    int64_t small = 0;
    if (cell->form == CELL_INTEGER && parse_small(bound, &small)) {
        *order = (cell->integer > small) - (cell->integer < small);
        return true;
    }
    char digits[INTEGER_DIGITS];
    const struct carpool_text text =
        cell->form == CELL_INTEGER ? text_of_integer(cell->integer, digits) : cell_text(cell);
    struct decimal number;
    struct decimal limit;
    if (!decimal_parse(text, &number) || !decimal_parse(text_of(bound), &limit)) {
        return false;
    }
    *order = decimal_compare(&number, &limit);
    return true;
}

/* `side` is the sign of a number beyond the bound. */
static bool check_bound(struct checker *checker, const struct field *field, const struct cell *cell,
                        const char *bound, int side)
{
    int order = 0;
    if (!compare_with_bound(cell, bound, &order)) {
        return refuse_text(checker, field, "a finite number");
    }
    return order * side <= 0 ||
           checker_refuse(checker, field->name, SQLSTATE_CHECK_VIOLATION, "must be at %s %s",
                          side < 0 ? "least" : "most", bound);
}

bool convert_check_rules(struct checker *checker, const struct field *field,
                         const struct cell *cell)
{
    return cell->form == CELL_NULL ||
           ((field->min == NULL || check_bound(checker, field, cell, field->min, -1)) &&
            (field->max == NULL || check_bound(checker, field, cell, field->max, 1)));
}
