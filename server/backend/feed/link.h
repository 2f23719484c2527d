/* A database connection whose every wait has a deadline, and ends when the feed is told to stop. */
#pragma once

#include <libpq-fe.h>

#include "proto/carpool_types.h"

enum {
    FEED_LINK_PATIENCE_US = 10 * 1000 * 1000,
};

/* Starts zeroed but for `stop_descriptor`. */
struct feed_link {
    PGconn *session;
    int64_t server_id;
    int stop_descriptor; /* readable once we are to stop; -1 for none */
    PGresult *result;    /* the last one */
    char *problem;       /* the first, as one line; once set, nothing more works */
};

[[nodiscard]] bool feed_link_open(struct feed_link *link, const char *database, bool replicates);
void feed_link_close(struct feed_link *link);

/* Fails if the pool has gone to another server since the link was opened. */
[[nodiscard]] bool feed_link_check_server(struct feed_link *link);

/* Always false. */
bool feed_link_fail(struct feed_link *link, const char *problem);

/* Until there is input, which it then reads, or until `deadline_us`. False on a problem. */
[[nodiscard]] bool feed_link_wait(struct feed_link *link, int64_t deadline_us);

/* Each result lasts until the next. NULL on a problem. Parameters may be NULL, from the end. */
const PGresult *feed_link_command(struct feed_link *link, const char *command, int64_t patience_us);
const PGresult *feed_link_query(struct feed_link *link, const char *sql, const char *first,
                                const char *second);

/* Whether the database accepts `sql`, which is not run. A refusal is no problem of the link's. */
[[nodiscard]] bool feed_link_parses(struct feed_link *link, const char *sql);

/* A link has one prepared statement, with one parameter. */
[[nodiscard]] bool feed_link_prepare(struct feed_link *link, const char *sql);
const PGresult *feed_link_execute(struct feed_link *link, const char *parameter);

/* Of a result's first row. */
uint64_t feed_link_position(const PGresult *result, int column);
