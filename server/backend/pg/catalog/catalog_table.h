/* A table while it is being read from the catalog. For catalog_table.c and catalog_key.c. */
#pragma once

#include "server/backend/pg/catalog/catalog.h"

struct table {
    struct catalog *catalog;
    const struct pipeline_config *config;
    struct source *source;
    const PGresult *relation;
    const PGresult *columns;
    const PGresult *indexes;
    struct field_config *fields; /* as configured, or one for each column */
    size_t field_count;
    int key_row; /* the first row of the key's index */
    int key_count;
};

/* NULL, with the error recorded at `line`, if the pipeline has no such field. */
const struct field_config *table_find_field(struct table *table, const char *name, int line);

/* Whether the column is `touch` or `created`. */
bool table_is_stamped(const struct table *table, const char *column);

[[nodiscard]] bool table_add_field(struct table *table, const struct field_config *config,
                                   bool is_key);

/* Chooses the key's index, and adds its fields. They must be the first. */
[[nodiscard]] bool table_add_key(struct table *table);
