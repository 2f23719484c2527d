#include "server/core/schema/decimal.h"

#include <ctype.h>

enum {
    /* Far beyond any SQL type's range, and far below overflow. */
    EXPONENT_CAP = 1000000000,
};

struct scanner {
    const char *at;
    const char *end;
};

static bool take(struct scanner *scanner, char wanted)
{
    if (scanner->at == scanner->end || *scanner->at != wanted) {
        return false;
    }
    scanner->at++;
    return true;
}

static bool at_digit(const struct scanner *scanner)
{
    return scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9';
}

static int take_sign(struct scanner *scanner)
{
    if (take(scanner, '-')) {
        return -1;
    }
    take(scanner, '+');
    return 1;
}

static size_t skip_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (at_digit(scanner)) {
        scanner->at++;
    }
    return (size_t)(scanner->at - start);
}

static void skip_spaces(struct scanner *scanner)
{
    while (scanner->at < scanner->end && isspace((unsigned char)*scanner->at)) {
        scanner->at++;
    }
}

static bool take_exponent(struct scanner *scanner, int64_t *exponent)
{
    *exponent = 0;
    if (!take(scanner, 'e') && !take(scanner, 'E')) {
        return true;
    }
    const int sign = take_sign(scanner);
    if (!at_digit(scanner)) {
        return false;
    }
    for (; at_digit(scanner); scanner->at++) {
        if (*exponent < EXPONENT_CAP) {
            *exponent = *exponent * 10 + (*scanner->at - '0');
        }
    }
    *exponent *= sign;
    return true;
}

static void trim_zeros(struct decimal *decimal)
{
    struct carpool_text *digits = &decimal->digits;
    while (digits->size > 0 && (digits->data[0] == '0' || digits->data[0] == '.')) {
        decimal->exponent -= digits->data[0] == '0';
        digits->data++;
        digits->size--;
    }
    while (digits->size > 0 &&
           (digits->data[digits->size - 1] == '0' || digits->data[digits->size - 1] == '.')) {
        digits->size--;
    }
    if (digits->size == 0) {
        decimal->sign = 0;
        decimal->exponent = 0;
    }
}

bool decimal_parse(struct carpool_text text, struct decimal *decimal)
{
    struct scanner scanner = {text.data, text.data + text.size};
    skip_spaces(&scanner);
    decimal->sign = take_sign(&scanner);
    const char *start = scanner.at;
    const size_t whole_count = skip_digits(&scanner);
    const size_t fraction_count = take(&scanner, '.') ? skip_digits(&scanner) : 0;
    decimal->digits = (struct carpool_text){start, (size_t)(scanner.at - start)};
    if (whole_count + fraction_count == 0 || !take_exponent(&scanner, &decimal->exponent)) {
        return false;
    }
    decimal->exponent += (int64_t)whole_count;
    trim_zeros(decimal);
    skip_spaces(&scanner);
    return scanner.at == scanner.end;
}

/* Zeros follow the last digit for ever. */
static int next_digit(struct carpool_text *digits)
{
    while (digits->size > 0) {
        const char character = *digits->data++;
        digits->size--;
        if (character != '.') {
            return character - '0';
        }
    }
    return 0;
}

int decimal_compare(const struct decimal *a, const struct decimal *b)
{
    if (a->sign != b->sign) {
        return a->sign - b->sign;
    }
    if (a->exponent != b->exponent) {
        return a->exponent < b->exponent ? -a->sign : a->sign;
    }
    struct carpool_text a_digits = a->digits;
    struct carpool_text b_digits = b->digits;
    while (a_digits.size + b_digits.size > 0) {
        const int difference = next_digit(&a_digits) - next_digit(&b_digits);
        if (difference != 0) {
            return difference * a->sign;
        }
    }
    return 0;
}

bool decimal_is_whole(const struct decimal *decimal)
{
    struct carpool_text digits = decimal->digits;
    for (int64_t i = 0; i < decimal->exponent && digits.size > 0; i++) {
        next_digit(&digits);
    }
    return digits.size == 0;
}

bool decimal_to_integer(const struct decimal *decimal, int64_t *integer)
{
    struct carpool_text digits = decimal->digits;
    *integer = 0;
    for (int64_t i = 0; i < decimal->exponent; i++) {
        if (__builtin_mul_overflow(*integer, 10, integer) ||
            __builtin_add_overflow(*integer, decimal->sign * next_digit(&digits), integer)) {
            return false;
        }
    }
    return true;
}
