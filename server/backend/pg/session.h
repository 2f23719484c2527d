/* Opening a connection. */
#pragma once

#include <libpq-fe.h>

#include "server/config/config.h"

enum session_role {
    SESSION_POOL,
    SESSION_FEED,        /* the change feed's questions */
    SESSION_FEED_STREAM, /* its replication connection */
};

/* Blocks, and makes no settings. Never NULL: check its PQstatus. */
[[nodiscard]] PGconn *session_connect(const char *database, enum session_role role);

/* Blocks. Behind a pooler the settings are left for each transaction to make. On failure returns
 * NULL and sets `*error` to one line; the caller frees it. */
[[nodiscard]] PGconn *session_open(const struct config *config, char **error);

/* Blocks. How long the database takes to answer when it has nothing to do. */
int64_t session_round_trip_us(PGconn *session);
