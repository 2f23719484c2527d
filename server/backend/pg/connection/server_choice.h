/* Which one server this process talks to, of all that `database` may lead to.
 *
 * A primary is preferred, unless `database` has a target_session_attrs of its own. Two rules hold
 * whatever it says, so that a read never goes back to before an acknowledged write:
 *
 * - another server is chosen only once the pool has no session on the present one;
 * - once a primary has been chosen, a standby never is.
 *
 * The change feed has no say. It connects to the chosen server, and leaves when that changes. */
#pragma once

#include "server/backend/pg/connection/libpq_connect.h"
#include "server/config/config.h"

/* What tells servers apart: the microsecond at which each started. A standby has its primary's
 * system identifier, and one address may lead to either. */
#define SERVER_ID_SQL "(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8"

/* Blocks; one thread at a time. On failure returns NULL and sets `*error` to one line; the caller
 * frees it. */
[[nodiscard]] PGconn *server_choice_connect(const struct config *config, char **error);

/* The rest is for any thread, once a server has been chosen. */

/* The pool says whether it has any session open. */
void server_choice_set_in_use(bool is_in_use);

/* Blocks. Connects to the chosen server's address. Never NULL: check its PQstatus, and then its
 * SERVER_ID_SQL. */
[[nodiscard]] PGconn *server_choice_follow(const char *database, enum session_role role);

/* SERVER_ID_SQL of the chosen server. */
int64_t server_choice_id(void);

/* The same, but another for a standby than for that server once promoted: its rows may have lagged.
 */
int64_t server_choice_rows_id(void);
