#include "server/backend/feed/line.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "server/backend/pg/connection/server_choice.h"
#include "server/base/clock.h"
#include "server/base/memory.h"

#define STATEMENT_NAME "carpool_feed"

/* A backend that we have left while it waits ends by itself. */
static const char settings[] = "SET bytea_output = hex; SET jit = off; SET statement_timeout = 0;"
                               "SET lock_timeout = 0; SET plan_cache_mode = force_generic_plan;"
                               "SET default_transaction_isolation = 'read committed';"
                               "SET client_connection_check_interval = '1s';"
                               "SELECT " SERVER_ID_SQL;

/* Only the first line: the details can quote the users' data. */
bool line_fail(struct line *line, const char *problem)
{
    if (line->problem == NULL) {
        line->problem = memory_printf("%.*s", (int)strcspn(problem, "\n"), problem);
    }
    return false;
}

bool line_open(struct line *line, const char *database, bool replicates)
{
    line->session = server_choice_follow(database, replicates ? SESSION_FEED_STREAM : SESSION_FEED);
    if (PQstatus(line->session) != CONNECTION_OK) {
        return line_fail(line, PQerrorMessage(line->session));
    }
    const PGresult *server = line_command(line, settings, LINE_PATIENCE_US);
    if (server == NULL) {
        return false;
    }
    line->server_id = strtoll(PQgetvalue(server, 0, 0), NULL, 10);
    return line_check_server(line);
}

bool line_check_server(struct line *line)
{
    return line->server_id == server_choice_id() ||
           line_fail(line, "its server is not the one that reads and writes go to");
}

void line_close(struct line *line)
{
    PQclear(line->result);
    PQfinish(line->session);
    free(line->problem);
    *line = (struct line){.stop_descriptor = line->stop_descriptor};
}

bool line_wait(struct line *line, int64_t deadline_us)
{
    struct pollfd watched[] = {{PQsocket(line->session), POLLIN, 0},
                               {line->stop_descriptor, POLLIN, 0}};
    const int64_t left_us = deadline_us - clock_now_us();
    if (poll(watched, 2, left_us > 0 ? (int)((left_us + 999) / 1000) : 0) < 0 && errno != EINTR) {
        return line_fail(line, "cannot wait for the database");
    }
    if (watched[1].revents != 0) {
        return line_fail(line, "stopped");
    }
    if (watched[0].revents != 0 && PQconsumeInput(line->session) == 0) {
        return line_fail(line, PQerrorMessage(line->session));
    }
    return line->problem == NULL;
}

/* True if there may be more. */
static bool take_result(struct line *line)
{
    PGresult *result = PQgetResult(line->session);
    if (result == NULL) {
        return false;
    }
    PQclear(line->result);
    line->result = result;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
        return line_fail(line, message != NULL ? message : PQerrorMessage(line->session));
    }
    return PQresultStatus(result) != PGRES_COPY_BOTH;
}

static const PGresult *collect(struct line *line, int sent, int64_t patience_us)
{
    const int64_t deadline_us = clock_now_us() + patience_us;
    bool goes_on = sent != 0 || line_fail(line, PQerrorMessage(line->session));
    while (goes_on) {
        if (!PQisBusy(line->session)) {
            goes_on = take_result(line);
        } else if (clock_now_us() < deadline_us) {
            goes_on = line_wait(line, deadline_us);
        } else {
            goes_on = line_fail(line, "the database did not answer in time");
        }
    }
    return line->problem == NULL ? line->result : NULL;
}

const PGresult *line_command(struct line *line, const char *command, int64_t patience_us)
{
    return collect(line, PQsendQuery(line->session, command), patience_us);
}

const PGresult *line_query(struct line *line, const char *sql, const char *first,
                           const char *second)
{
    const char *const values[] = {first, second};
    const int count = (first != NULL) + (second != NULL);
    return collect(line, PQsendQueryParams(line->session, sql, count, NULL, values, NULL, NULL, 0),
                   LINE_PATIENCE_US);
}

bool line_parses(struct line *line, const char *sql)
{
    if (collect(line, PQsendPrepare(line->session, "", sql, 0, NULL), LINE_PATIENCE_US) != NULL) {
        return true;
    }
    if (PQresultErrorField(line->result, PG_DIAG_SQLSTATE) != NULL) {
        free(line->problem);
        line->problem = NULL;
        collect(line, true, LINE_PATIENCE_US);
    }
    return false;
}

bool line_prepare(struct line *line, const char *sql)
{
    return collect(line, PQsendPrepare(line->session, STATEMENT_NAME, sql, 0, NULL),
                   LINE_PATIENCE_US) != NULL;
}

const PGresult *line_execute(struct line *line, const char *parameter)
{
    return collect(line,
                   PQsendQueryPrepared(line->session, STATEMENT_NAME, 1, &parameter, NULL, NULL, 0),
                   LINE_PATIENCE_US);
}

/* Spelled as two hexadecimal halves with a slash between them. */
uint64_t line_position(const PGresult *result, int column)
{
    char *slash = NULL;
    const uint64_t high = strtoull(PQgetvalue(result, 0, column), &slash, 16);
    return high << 32 | (*slash == '/' ? strtoull(slash + 1, NULL, 16) : 0);
}
