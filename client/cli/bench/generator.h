/* Made-up values that suit a field's type and rules. */
#pragma once

#include "client/carpool.h"

/* Turns a number into a value, which lasts until the next. Numbers that differ give values that
 * differ where the field has room, so unique columns stay unique. */
struct value_generator {
    struct carpool_value (*make)(struct value_generator *generator,
                                 uint64_t number); /* NULL: it cannot */
    bool is_guess;                                 /* the type may not take its values */
    bool is_version;
    int64_t min;
    int64_t max;
    struct carpool_value nearer_bound;
    struct carpool_value example;
    size_t max_length;
    char text[48];
};

/* For a field of a description, from which it borrows. */
struct value_generator generator_for(struct carpool_row field);

/* NAN unless `value` is a number. A long double holds every 64-bit integer exactly. */
long double generator_number_in(struct carpool_value value);
