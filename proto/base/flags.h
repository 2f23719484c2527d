/* The options on a command line: --name, --name VALUE or --name=VALUE. Unlike getopt_long it takes
 * no abbreviations, so --token is never --token-file, and a new option changes no old command. */
#pragma once

#include "proto/carpool_types.h"

/* A table of these ends with a zeroed one. */
struct flag {
    const char *name;
    unsigned uses; /* the program's own */
    size_t offset; /* of its place in the program's struct */
    /* Stores the value, or is false if it is not `wanted`. NULL: no value, and the place is a bool.
     */
    bool (*set)(void *place, const char *value);
    const char *wanted;
};

enum {
    FLAG_MISTAKE_BYTES = 256,
};

/* Takes an option and its value off the front of `*words`, which end with NULL, into `target`.
 * NULL after a mistake. That never repeats a value, which may hold a password. */
[[nodiscard]] const struct flag *flags_take(const struct flag *flags, const char *const **words,
                                            void *target, char mistake[static FLAG_MISTAKE_BYTES]);
