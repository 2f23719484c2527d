/* The one table of the config's keys: where each may stand, and how it is read. */
#pragma once

#include "server/config/values.h"

/* Each names the struct that its keys fill. */
enum section {
    SECTION_TOP = 1 << 0,    /* struct config */
    SECTION_LISTEN = 1 << 1, /* struct listen_config */
    SECTION_TABLE = 1 << 2,  /* struct pipeline_config, as are the next two */
    SECTION_QUERY = 1 << 3,
    SECTION_COMMAND = 1 << 4,
    SECTION_FIELD = 1 << 5, /* struct field_config */
    SECTION_PIPELINE = SECTION_TABLE | SECTION_QUERY | SECTION_COMMAND,
};

/* The longest timeout, and so the longest delay. */
#define MAX_DURATION_US (INT64_C(24) * 3600 * 1000000)

/* Reads a map of the section's keys into the section's struct, at `map->place`. */
[[nodiscard]] char *keys_read(const struct value *map, enum section section);

/* Reads `node` as if it were the key `name` of the top level or of `listen`. */
[[nodiscard]] char *keys_read_one(struct config *config, const char *name, const struct node *node);
