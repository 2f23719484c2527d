/* Opening a connection to the server that server_choice.h has chosen. */
#pragma once

#include <libpq-fe.h>

#include "server/config/config.h"

/* Blocks. Behind a pooler the settings are left for each transaction to make. On failure returns
 * NULL and sets `*error` to one line; the caller frees it. */
[[nodiscard]] PGconn *session_open(const struct config *config, char **error);

/* The same, but `*error` says what was being tried. */
[[nodiscard]] PGconn *session_open_at_start(const struct config *config, char **error);

/* Blocks. How long the database takes to answer when it has nothing to do. */
int64_t session_round_trip_us(PGconn *session);
