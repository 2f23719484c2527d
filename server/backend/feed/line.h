/* A database connection whose every wait has a deadline, and ends when the feed is told to stop. */
#pragma once

#include <libpq-fe.h>

#include "proto/carpool_types.h"

enum {
    LINE_PATIENCE_US = 10 * 1000 * 1000,
};

/* Starts zeroed but for `stop_descriptor`. */
struct line {
    PGconn *session;
    int64_t server_id;
    int stop_descriptor; /* readable once we are to stop; -1 for none */
    PGresult *result;    /* the last one */
    char *problem;       /* the first, as one line; once set, nothing more works */
};

[[nodiscard]] bool line_open(struct line *line, const char *database, bool replicates);
void line_close(struct line *line);

/* Fails if the pool has gone to another server since the line was opened. */
[[nodiscard]] bool line_check_server(struct line *line);

/* Always false. */
bool line_fail(struct line *line, const char *problem);

/* Until there is input, which it then reads, or until `deadline_us`. False on a problem. */
[[nodiscard]] bool line_wait(struct line *line, int64_t deadline_us);

/* Each result lasts until the next. NULL on a problem. Parameters may be NULL, from the end. */
const PGresult *line_command(struct line *line, const char *command, int64_t patience_us);
const PGresult *line_query(struct line *line, const char *sql, const char *first,
                           const char *second);

/* Whether the database accepts `sql`, which is not run. A refusal is no problem of the line's. */
[[nodiscard]] bool line_parses(struct line *line, const char *sql);

/* A line has one prepared statement, with one parameter. */
[[nodiscard]] bool line_prepare(struct line *line, const char *sql);
const PGresult *line_execute(struct line *line, const char *parameter);

/* Of a result's first row. */
uint64_t line_position(const PGresult *result, int column);
