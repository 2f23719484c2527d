/* Learns a pipeline's source from the database, and checks its configuration against it. Blocks,
 * so it runs at start-up or off the engine thread. */
#pragma once

#include <libpq-fe.h>

#include "proto/base/buffer.h"
#include "server/backend/pg/sql/source.h"
#include "server/config/config.h"

struct catalog_error {
    int line; /* in the config file */
    char *message;
};

/* `connection` is idle and not in pipeline mode. On failure returns NULL and fills `error`; the
 * caller frees the message. */
[[nodiscard]] struct source *catalog_load(PGconn *connection, const struct pipeline_config *config,
                                          bool has_pooler, struct catalog_error *error);

/* The rest is for the loaders of the two kinds of source. */

struct catalog {
    PGconn *connection;
    const struct pipeline_config *config;
    bool has_pooler;
    struct source *source;
    struct catalog_error *error;
    int line; /* of the setting being looked at */
    struct buffer results;
};

[[nodiscard]] bool catalog_load_table(struct catalog *catalog);
[[nodiscard]] bool catalog_load_own_sql(struct catalog *catalog);

/* Records the error at `catalog->line`. Always false. */
[[gnu::format(printf, 2, 3)]] bool catalog_refuse(struct catalog *catalog, const char *format, ...);

/* Keeps `result` until the load ends. NULL, with the error recorded after `what`, if it failed. */
const PGresult *catalog_check(struct catalog *catalog, PGresult *result, const char *what);

/* Runs a query with up to two parameters. NULL if it failed; the error is recorded unless it is in
 * the syntax of a parameter. */
const PGresult *catalog_try(struct catalog *catalog, const char *sql, const char *first,
                            const char *second);

/* The same, but records any error. */
const PGresult *catalog_query(struct catalog *catalog, const char *sql, const char *first,
                              const char *second);

/* By the column's name in the query. */
const char *catalog_text(const PGresult *result, int row, const char *name);
bool catalog_flag(const PGresult *result, int row, const char *name);

/* The row among `count` from `first` that has this `name`, or -1. */
int catalog_find_row(const PGresult *result, int first, int count, const char *name);

[[nodiscard]] bool catalog_describe_type(struct catalog *catalog, const char *oid,
                                         const char *modifier, struct sql_type *type);

/* The same for a param, whose type `name` has that `oid`. */
[[nodiscard]] bool catalog_describe_param(struct catalog *catalog, const char *oid,
                                          const char *name, struct sql_type *type);

/* Once the key's fields are added: settles `exact_key`, and how its parts can be hashed. */
void catalog_study_key(struct catalog *catalog);

/* SQL arrays that say where a walk starts. */
struct reach_start {
    const char *written; /* the oids of the tables that the statement writes */
    const char *scanned; /* and of those that it reads, if it is the user's own */
    const char *key;     /* the columns that it never changes */
};

/* Fills the source's `reach`, and settles from it and the config how its batches run. */
[[nodiscard]] bool reach_load(struct catalog *catalog, struct reach_start start);

/* Says why a pipeline's writes run stepwise, if they do. */
void reach_log(const struct schema *schema, const char *pipeline);
