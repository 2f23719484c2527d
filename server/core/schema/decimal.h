/* Decimal numbers as text, read exactly: no digit is lost to floating point. */
#pragma once

#include "proto/carpool_types.h"

/* The number is 0.DIGITS times ten to the `exponent`. */
struct decimal {
    int sign;                   /* -1, 0 or 1 */
    struct carpool_text digits; /* no zero at either end; a point among them is to be skipped */
    int64_t exponent;
};

/* Takes a sign, digits with at most one point, and an exponent, with spaces around. */
[[nodiscard]] bool decimal_parse(struct carpool_text text, struct decimal *decimal);

int decimal_compare(const struct decimal *a, const struct decimal *b);

bool decimal_is_whole(const struct decimal *decimal);

/* For a whole number. False if it needs more than 64 bits. */
[[nodiscard]] bool decimal_to_integer(const struct decimal *decimal, int64_t *integer);
