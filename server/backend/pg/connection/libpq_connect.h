/* libpq's connect, with Carpool's defaults. Any thread. */
#pragma once

#include <libpq-fe.h>

enum session_role {
    SESSION_POOL,
    SESSION_FEED,        /* the change feed's questions */
    SESSION_FEED_STREAM, /* its replication connection */
};

/* Each that is not NULL overrides the libpq setting of that name in `database`. */
struct connect_target {
    const char *host;
    const char *hostaddr;
    const char *port;
    const char *target_session_attrs;
};

/* Blocks, and makes no settings. Never NULL: check its PQstatus. */
[[nodiscard]] PGconn *libpq_connect(const char *database, enum session_role role,
                                    struct connect_target target);

/* The connection's last error as one line. The caller frees it. */
[[nodiscard]] char *libpq_error(const PGconn *connection);
