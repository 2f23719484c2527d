#include "server/backend/pg/session.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "server/backend/pg/session_settings.h"
#include "server/core/memory.h"
#include "server/ops/clock.h"

enum {
    OLDEST_SERVER_VERSION = 140000,
    /* Any one of them may have waited for a processor. */
    TIMED_ROUND_TRIPS = 3,
};

/* A notice can quote the users' data, so it is not for our log. */
static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static char *one_line(const char *text)
{
    char *line = memory_string(text);
    char *end = line;
    for (const char *at = text; *at != '\0'; at++) {
        if (!isspace((unsigned char)*at)) {
            *end++ = *at;
        } else if (at[1] != '\0' && !isspace((unsigned char)at[1])) {
            *end++ = ' ';
        }
    }
    *end = '\0';
    return line;
}

PGconn *session_connect(const char *database, enum session_role role)
{
    const char *timeout = getenv("PGCONNECT_TIMEOUT"); // NOLINT(concurrency-mt-unsafe): never set
    /* What stands before dbname is a default that the user's string may override. */
    const char *const settings[][2] = {
        {"fallback_application_name", "carpool"},
        {"connect_timeout", timeout != NULL ? timeout : "5"},
        {"keepalives_idle", "30"},
        {"tcp_user_timeout", "30000"},
        {"dbname", database},
        {"client_encoding", "UTF8"},
        {"application_name", role != SESSION_POOL ? "carpool feed" : NULL},
        {"replication", role == SESSION_FEED_STREAM ? "database" : NULL},
    };
    const char *keywords[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    PGconn *connection = PQconnectdbParams(keywords, values, 1);
    memory_require(connection != NULL);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    return connection;
}

static char *set_up(PGconn *connection, bool pooler)
{
    if (PQstatus(connection) != CONNECTION_OK) {
        return one_line(PQerrorMessage(connection));
    }
    if (PQserverVersion(connection) < OLDEST_SERVER_VERSION) {
        return memory_string("Carpool needs PostgreSQL 14 or later");
    }
    /* A pooler accepts us even while the database is down, so ask for something. */
    PGresult *result =
        PQexec(connection, pooler ? "SELECT 1" : "SELECT " SESSION_SETTINGS("false"));
    const bool is_set = PQresultStatus(result) == PGRES_TUPLES_OK;
    PQclear(result);
    return is_set ? NULL : one_line(PQerrorMessage(connection));
}

PGconn *session_open(const struct config *config, char **error)
{
    PGconn *connection = session_connect(config->database, SESSION_POOL);
    *error = set_up(connection, config->pooler);
    if (*error != NULL) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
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
