#include "server/backend/feed/link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "server/backend/pg/connection/server_choice.h"
#include "server/base/clock.h"
#include "server/base/memory.h"

#define STATEMENT_NAME "carpool_feed"

/* The check interval ends a backend that is still waiting after we have disconnected. */
static const char settings[] = "SET bytea_output = hex; SET jit = off; SET statement_timeout = 0;"
                               "SET lock_timeout = 0; SET plan_cache_mode = force_generic_plan;"
                               "SET default_transaction_isolation = 'read committed';"
                               "SET client_connection_check_interval = '1s';"
                               "SELECT " SERVER_ID_SQL;

/* Only the first line: the details can quote the users' data. */
bool feed_link_fail(struct feed_link *link, const char *problem)
{
    if (link->problem == NULL) {
        link->problem = memory_printf("%.*s", (int)strcspn(problem, "\n"), problem);
    }
    return false;
}

bool feed_link_open(struct feed_link *link, const char *database, bool replicates)
{
    link->session = server_choice_follow(database, replicates ? SESSION_FEED_STREAM : SESSION_FEED);
    if (PQstatus(link->session) != CONNECTION_OK) {
        return feed_link_fail(link, PQerrorMessage(link->session));
    }
    const PGresult *server = feed_link_command(link, settings, FEED_LINK_PATIENCE_US);
    if (server == NULL) {
        return false;
    }
    link->server_id = strtoll(PQgetvalue(server, 0, 0), NULL, 10);
    return feed_link_check_server(link);
}

bool feed_link_check_server(struct feed_link *link)
{
    return link->server_id == server_choice_id() ||
           feed_link_fail(link, "its server is not the one that reads and writes go to");
}

void feed_link_close(struct feed_link *link)
{
    PQclear(link->result);
    PQfinish(link->session);
    free(link->problem);
    *link = (struct feed_link){.stop_descriptor = link->stop_descriptor};
}

bool feed_link_wait(struct feed_link *link, int64_t deadline_us)
{
    struct pollfd watched[] = {{PQsocket(link->session), POLLIN, 0},
                               {link->stop_descriptor, POLLIN, 0}};
    const int64_t left_us = deadline_us - clock_now_us();
    if (poll(watched, 2, left_us > 0 ? (int)((left_us + 999) / 1000) : 0) < 0 && errno != EINTR) {
        return feed_link_fail(link, "cannot wait for the database");
    }
    if (watched[1].revents != 0) {
        return feed_link_fail(link, "stopped");
    }
    if (watched[0].revents != 0 && PQconsumeInput(link->session) == 0) {
        return feed_link_fail(link, PQerrorMessage(link->session));
    }
    return link->problem == NULL;
}

/* True if there may be more. */
static bool take_result(struct feed_link *link)
{
    PGresult *result = PQgetResult(link->session);
    if (result == NULL) {
        return false;
    }
    PQclear(link->result);
    link->result = result;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
        return feed_link_fail(link, message != NULL ? message : PQerrorMessage(link->session));
    }
    return PQresultStatus(result) != PGRES_COPY_BOTH;
}

static const PGresult *collect(struct feed_link *link, int sent, int64_t patience_us)
{
    const int64_t deadline_us = clock_now_us() + patience_us;
    bool goes_on = sent != 0 || feed_link_fail(link, PQerrorMessage(link->session));
    while (goes_on) {
        if (!PQisBusy(link->session)) {
            goes_on = take_result(link);
        } else if (clock_now_us() < deadline_us) {
            goes_on = feed_link_wait(link, deadline_us);
        } else {
            goes_on = feed_link_fail(link, "the database did not answer in time");
        }
    }
    return link->problem == NULL ? link->result : NULL;
}

const PGresult *feed_link_command(struct feed_link *link, const char *command, int64_t patience_us)
{
    return collect(link, PQsendQuery(link->session, command), patience_us);
}

const PGresult *feed_link_query(struct feed_link *link, const char *sql, const char *first,
                                const char *second)
{
    const char *const values[] = {first, second};
    const int count = (first != NULL) + (second != NULL);
    return collect(link, PQsendQueryParams(link->session, sql, count, NULL, values, NULL, NULL, 0),
                   FEED_LINK_PATIENCE_US);
}

bool feed_link_parses(struct feed_link *link, const char *sql)
{
    if (collect(link, PQsendPrepare(link->session, "", sql, 0, NULL), FEED_LINK_PATIENCE_US) !=
        NULL) {
        return true;
    }
    if (PQresultErrorField(link->result, PG_DIAG_SQLSTATE) != NULL) {
        free(link->problem);
        link->problem = NULL;
        collect(link, true, FEED_LINK_PATIENCE_US);
    }
    return false;
}

bool feed_link_prepare(struct feed_link *link, const char *sql)
{
    return collect(link, PQsendPrepare(link->session, STATEMENT_NAME, sql, 0, NULL),
                   FEED_LINK_PATIENCE_US) != NULL;
}

const PGresult *feed_link_execute(struct feed_link *link, const char *parameter)
{
    return collect(link,
                   PQsendQueryPrepared(link->session, STATEMENT_NAME, 1, &parameter, NULL, NULL, 0),
                   FEED_LINK_PATIENCE_US);
}

/* Spelled as two hexadecimal halves with a slash between them. */
uint64_t feed_link_position(const PGresult *result, int column)
{
    char *slash = NULL;
    const uint64_t high = strtoull(PQgetvalue(result, 0, column), &slash, 16);
    return high << 32 | (*slash == '/' ? strtoull(slash + 1, NULL, 16) : 0);
}
