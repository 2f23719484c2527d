/* The schema `carpool`, which holds what must last or be agreed between replicas. It is made when a
 * feature first needs it. These functions block, on a session that is idle. */
#pragma once

#include <libpq-fe.h>

#include "proto/carpool_types.h"

/* Each takes the schema from the version that is its position to the next. Only append. */
extern const char *const migrations[];
extern const int migration_count;

struct own_schema_problem {
    enum carpool_status status; /* OK if there is none */
    char *message;              /* the caller frees it */
};

/* Creates the schema or brings it up to date. Any number of replicas may do so at once. */
[[nodiscard]] struct own_schema_problem own_schema_migrate(PGconn *session);

/* Changes nothing. NULL, or the complaint that the schema is newer than we are; the caller frees
 * it.
 */
[[nodiscard]] char *own_schema_check(PGconn *session);
