/* The files of deploy/examples, built into the program. */
#pragma once

#include <stddef.h>

struct example {
    const char *yaml;
    const char *sql; /* safe to run again; NULL if it needs no table */
};

extern const struct example examples[];
extern const size_t example_count;
