/* The schema `carpool`, which holds what must last or be agreed between replicas. It is made when a
 * feature first needs it. These functions block, on a session that is idle. */
#pragma once

#include <libpq-fe.h>

#include "proto/carpool_types.h"

struct own_schema_problem {
    enum carpool_status status; /* OK if there is none */
    char *message;              /* the caller frees it */
};

/* Creates the schema or brings it up to date. Any number of replicas may do so at once.
 *
 * `functions` are files of CREATE OR REPLACE FUNCTION, up to a NULL. Each begins with the line
 * "-- NAME, revision N", and is applied if it differs from the last of that name, unless that had a
 * higher revision. So raise N with each change. Older replicas then go on with the newer functions,
 * and so a released function must keep its arguments, its result and its meaning. */
[[nodiscard]] struct own_schema_problem own_schema_migrate(PGconn *session,
                                                           const char *const *functions);

/* Changes nothing. NULL, or the complaint that the schema is newer than we are; the caller frees
 * it.
 */
[[nodiscard]] char *own_schema_check(PGconn *session);
