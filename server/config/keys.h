/* The one table of the config's keys: where each may stand, how it is read, and its default. */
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

/* The longest timeout, and so the longest delay. */
#define MAX_DURATION_US DAY_US

/* For the section's struct, zeroed. */
void keys_set_defaults(struct config *config, enum section section, void *section_struct);

/* Reads a map of the section's keys into the section's struct, at `map->place`. */
[[nodiscard]] char *keys_read(const struct value *map, enum section section);

bool keys_include(const char *name, enum section section);

/* Reads a value as if it were the section's key `name`, into the section's struct. */
[[nodiscard]] char *keys_read_as(const struct value *value, const char *name, enum section section);
