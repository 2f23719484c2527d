/* Reading a map by the table of keys, which comes with each value. */
#pragma once

#include "server/config/values.h"

/* Each names the struct that its keys fill. */
enum section {
    SECTION_TOP = 1 << 0,    /* struct config */
    SECTION_LISTEN = 1 << 1, /* struct listen_config */
    SECTION_TABLE = 1 << 2,  /* struct pipeline_config, as are the next three */
    SECTION_QUERY = 1 << 3,
    SECTION_COMMAND = 1 << 4,
    SECTION_PLUGIN = 1 << 5,
    SECTION_FIELD = 1 << 6,     /* struct field_config */
    SECTION_CACHE = 1 << 7,     /* struct cache_config */
    SECTION_JOBS = 1 << 8,      /* struct jobs_config */
    SECTION_TLS = 1 << 9,       /* struct tls_config */
    SECTION_IDENTITY = 1 << 10, /* struct identity_config */
    SECTION_OWN_SQL = SECTION_QUERY | SECTION_COMMAND,
    SECTION_PIPELINE = SECTION_TABLE | SECTION_OWN_SQL | SECTION_PLUGIN,
};

/* A table of these ends with a zeroed one. */
struct config_key {
    const char *name;
    enum section sections;
    value_reader *read;
    size_t offset; /* of its place in the section's struct */
    int64_t min;
    int64_t max;
    const char *otherwise; /* its default, as a user would write it; NULL leaves its place zeroed */
};

/* The longest timeout, and so the longest delay. */
#define MAX_DURATION_US DAY_US

/* For the section's struct at `map->place`, zeroed. */
void keys_set_defaults(const struct value *map, enum section section);

/* Reads a map of the section's keys into the section's struct, at `map->place`. */
[[nodiscard]] char *keys_read(const struct value *map, enum section section);

bool keys_include(const struct value *map, const char *name, enum section section);

/* Reads a value as if it were the section's key `name`, into the section's struct. */
[[nodiscard]] char *keys_read_as(const struct value *value, const char *name, enum section section);
