/* Amounts as people write them, in the config file and on a command line: a number and a unit. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SECOND_US INT64_C(1000000)
#define MINUTE_US (60 * SECOND_US)
#define HOUR_US (60 * MINUTE_US)
#define DAY_US (24 * HOUR_US)

struct measure_unit {
    const char *name;
    int64_t amount;
};

struct measure {
    const char *noun;
    const char *hint;
    struct measure_unit
        units[10]; /* the best to write an amount in come first; ends with no name */
};

extern const struct measure MEASURE_DURATION; /* in microseconds */
extern const struct measure MEASURE_SIZE;     /* in bytes */

/* Negative unless `text` is 0, or a plain number and a unit. */
double measure_read(const struct measure *measure, const char *text);

/* The length of the plain number, such as "12" or "12.5", that `text` starts with, or 0. */
size_t measure_number_size(const char *text);
