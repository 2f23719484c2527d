#include "server/backend/pg/connection/session.h"

#include <stdlib.h>

#include "server/backend/pg/connection/server_choice.h"
#include "server/backend/pg/connection/session_settings.h"
#include "server/base/clock.h"
#include "server/base/memory.h"

enum {
    OLDEST_SERVER_VERSION = 140000,
    /* Any one of them may have waited for a processor. */
    TIMED_ROUND_TRIPS = 3,
};

static char *set_up(PGconn *connection, bool pooler)
{
    if (PQserverVersion(connection) < OLDEST_SERVER_VERSION) {
        return memory_string("Carpool needs PostgreSQL 14 or later");
    }
    if (pooler) {
        return NULL;
    }
    PGresult *result = PQexec(connection, "SELECT " SESSION_SETTINGS("false"));
    const bool is_set = PQresultStatus(result) == PGRES_TUPLES_OK;
    PQclear(result);
    return is_set ? NULL : libpq_error(connection);
}

PGconn *session_open(const struct config *config, char **error)
{
    PGconn *connection = server_choice_connect(config, error);
    if (connection == NULL) {
        return NULL;
    }
    *error = set_up(connection, config->pooler);
    if (*error != NULL) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
}

PGconn *session_open_at_start(const struct config *config, char **error)
{
    char *reason = NULL;
    PGconn *session = session_open(config, &reason);
    *error = session == NULL ? memory_printf("cannot connect to the database: %s", reason) : NULL;
    free(reason);
    return session;
}

int64_t session_round_trip_us(PGconn *session)
{
    int64_t shortest_us = INT64_MAX;
    for (int i = 0; i < TIMED_ROUND_TRIPS; i++) {
        const int64_t sent_us = clock_us(CLOCK_MONOTONIC);
        PQclear(PQexec(session, ""));
        const int64_t taken_us = clock_us(CLOCK_MONOTONIC) - sent_us;
        shortest_us = taken_us < shortest_us ? taken_us : shortest_us;
    }
    return shortest_us;
}
