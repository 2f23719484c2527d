#include "server/backend/pg/connection/libpq_connect.h"

#include <ctype.h>
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/base/memory.h"

/* A notice can quote the users' data, so it is not for our log. */
static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

char *libpq_error(const PGconn *connection)
{
    const char *text = PQerrorMessage(connection);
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

PGconn *libpq_connect(const char *database, enum session_role role, struct connect_target target)
{
    const char *timeout = getenv("PGCONNECT_TIMEOUT"); // NOLINT(concurrency-mt-unsafe): never set
    /* What stands before dbname is a default that the user's string may override. */
    const char *const settings[][2] = {
        {"fallback_application_name", "carpool"},
        {"connect_timeout", timeout != NULL ? timeout : "5"},
        {"keepalives_idle", "30"},
        {"tcp_user_timeout", "30000"},
        {"dbname", database},
        {"host", target.host},
        {"hostaddr", target.hostaddr},
        {"port", target.port},
        {"target_session_attrs", target.target_session_attrs},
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
