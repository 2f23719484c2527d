#include "client/cli/bench/generator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/cli/common/description.h"
#include "proto/base/text.h"

static struct carpool_value make_number(struct value_generator *generator, uint64_t number)
{
    (void)generator;
    return carpool_integer((int64_t)number);
}

static struct carpool_value make_integer(struct value_generator *generator, uint64_t number)
{
    if ((int64_t)number >= generator->min && (int64_t)number <= generator->max) {
        return carpool_integer((int64_t)number);
    }
    const uint64_t span = (uint64_t)generator->max - (uint64_t)generator->min;
    return carpool_integer((int64_t)((uint64_t)generator->min + (span == 0 ? 0 : number % span)));
}

static struct carpool_value make_boolean(struct value_generator *generator, uint64_t number)
{
    (void)generator;
    return carpool_boolean(number % 2);
}

/* Between 1 and 2 if the rules allow, as that fits nearly any precision; else the nearer bound. */
static struct carpool_value make_decimal(struct value_generator *generator, uint64_t number)
{
    if (generator->min > 1 || generator->max < 2) {
        return generator->nearer_bound;
    }
    const char digits[] = {'1', '.', (char)('0' + number / 10 % 10), (char)('0' + number % 10)};
    return carpool_sized(CARPOOL_DECIMAL, memcpy(generator->text, digits, sizeof digits),
                         sizeof digits);
}

/* The last `max_length` digits. */
static struct carpool_value make_text(struct value_generator *generator, uint64_t number)
{
    char *const end = generator->text + sizeof generator->text;
    char *start = end;
    for (; number > 0 && (size_t)(end - start) < generator->max_length; number /= 10) {
        *--start = (char)('0' + number % 10);
    }
    return carpool_sized(CARPOOL_TEXT, start, (size_t)(end - start));
}

static struct carpool_value make_example(struct value_generator *generator, uint64_t number)
{
    (void)number;
    return generator->example;
}

static struct carpool_value make_bytes(struct value_generator *generator, uint64_t number)
{
    struct carpool_value value = make_text(generator, number);
    value.type = CARPOOL_BYTES;
    return value;
}

static struct carpool_value make_uuid(struct value_generator *generator, uint64_t number)
{
    (void)snprintf(generator->text, sizeof generator->text, "00000000-0000-0000-0000-%012" PRIx64,
                   number);
    return carpool_string(generator->text);
}

static struct carpool_value make_array(struct value_generator *generator, uint64_t number)
{
    (void)generator;
    (void)number;
    return carpool_json("[]");
}

static size_t format_time(struct value_generator *generator, time_t seconds, bool is_date)
{
    struct tm parts;
    gmtime_r(&seconds, &parts);
    return is_date ? strftime(generator->text, sizeof generator->text, "%F", &parts)
                   : strftime(generator->text, sizeof generator->text, "%FT%T", &parts);
}

/* That many microseconds into 1970. */
static struct carpool_value make_timestamp(struct value_generator *generator, uint64_t number)
{
    const size_t size = format_time(generator, (time_t)(number / 1000000), false);
    (void)snprintf(generator->text + size, sizeof generator->text - size, ".%06" PRIu64 "Z",
                   number % 1000000);
    return carpool_string(generator->text);
}

/* That many days into 1970, within years of four digits. */
static struct carpool_value make_date(struct value_generator *generator, uint64_t number)
{
    format_time(generator, (time_t)(number % 2900000 * 86400), true);
    return carpool_string(generator->text);
}

static const struct {
    const char *type;
    struct carpool_value (*make)(struct value_generator *generator, uint64_t number);
} generators_by_type[] = {
    {"integer", make_integer}, {"boolean", make_boolean}, {"decimal", make_decimal},
    {"text", make_text},       {"uuid", make_uuid},       {"bytes", make_bytes},
    {"json", make_number},     {"array", make_array},     {"timestamp", make_timestamp},
    {"date", make_date},
};

long double generator_number_in(struct carpool_value value)
{
    if (value.type != CARPOOL_DECIMAL) {
        return value.type == CARPOOL_INTEGER ? (long double)value.integer : NAN;
    }
    char digits[64];
    (void)snprintf(digits, sizeof digits, "%.*s", TEXT_ARGS(value.text));
    return strtold(digits, NULL);
}

static int64_t saturated(long double number)
{
    return (int64_t)fmaxl(fminl(number, INT64_MAX), INT64_MIN);
}

/* The n of varchar(n) and its like. */
static size_t length_in(struct carpool_text sql_type)
{
    const char *open = sql_type.size > 0 ? memchr(sql_type.data, '(', sql_type.size) : NULL;
    const bool has_length = open != NULL && sql_type.data[sql_type.size - 1] == ')';
    return has_length ? strtoul(open + 1, NULL, 10) : SIZE_MAX;
}

/* An enum is described as text too, and only its SQL name gives it away. */
static bool is_plain_text(struct carpool_text sql_type)
{
    static const char character[] = "character";
    return text_is(sql_type, "text") || text_is(sql_type, "citext") ||
           (sql_type.size >= strlen(character) &&
            memcmp(sql_type.data, character, strlen(character)) == 0);
}

struct value_generator generator_for(struct carpool_row field)
{
    const struct carpool_text sql_type = description_member(field, "sql_type").text;
    struct value_generator generator = {
        .is_guess = description_has_type(field, "text") && !is_plain_text(sql_type),
        .is_version = description_says(field, "version"),
        .min = saturated(
            fmaxl(ceill(generator_number_in(description_member(field, "min"))), INT64_MIN)),
        .max = saturated(floorl(generator_number_in(description_member(field, "max")))),
        .example = description_member(field, "example"),
        .max_length = length_in(sql_type),
    };
    generator.nearer_bound = description_member(field, generator.min > 1 ? "min" : "max");
    for (size_t i = 0; i < COUNT_OF(generators_by_type); i++) {
        if (description_has_type(field, generators_by_type[i].type)) {
            generator.make = generators_by_type[i].make;
        }
    }
    /* Keys and versions are never bent to fit: the server says if they break a rule. */
    if (generator.is_version || description_says(field, "key")) {
        generator.max_length = SIZE_MAX;
        if (generator.make == make_integer || generator.make == make_decimal) {
            generator.make = make_number;
        }
    } else if (generator.example.text.size > 0) {
        generator.make = make_example;
    }
    return generator;
}
