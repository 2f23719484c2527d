/* One non-blocking libpq connection in pipeline mode. Statements go out in rounds: any number are
 * sent, then connection_end_round, and their results come back together. Engine thread only. */
#pragma once

#include <libpq-fe.h>

#include "server/backend/pg/sql/params.h"

struct connection;
struct event_base;

struct pg_listener;

/* Borrows one successful result. With `streams` there is one for each row, then an empty one. */
typedef void result_reader(struct pg_listener *listener, uint32_t subject, const PGresult *result);

/* Whoever has the connection's attention. Embed it. Either call may close the connection. */
struct pg_listener {
    /* Takes over `error`, which is NULL unless the statement about `subject` failed. The rest of
     * the round was then skipped. */
    void (*on_round_end)(struct pg_listener *listener, PGresult *error, uint32_t subject);
    void (*on_lost)(struct pg_listener *listener);
};

struct statement {
    const char *sql;
    struct params *params; /* or NULL */
    result_reader *read;   /* or NULL */
    uint32_t subject;      /* the listener's own, to know results and errors by */
    bool is_unprepared;    /* too simple to gain from it */
    bool streams;          /* its rows could be too many or too large to hold at once */
};

/* Takes over `session`. Without `prepares`, no statement outlives its transaction. NULL if the
 * process has no descriptor to spare. */
[[nodiscard]] struct connection *connection_new(struct event_base *events, PGconn *session,
                                                bool prepares);
void connection_close(struct connection *connection);

void connection_set_listener(struct connection *connection, struct pg_listener *listener);
struct pg_listener *connection_listener(const struct connection *connection);

/* Drops what has been prepared or planned for too long. Between transactions. */
void connection_refresh(struct connection *connection, int64_t now_us, uint32_t schema_epoch);

void connection_send(struct connection *connection, const struct statement *statement);

/* The listener hears nothing before this has returned. */
void connection_end_round(struct connection *connection);

/* From a reader: hear no more of this round, and report the connection lost. */
void connection_abandon(struct connection *connection);

bool connection_is_usable(const struct connection *connection);
bool connection_in_transaction(const struct connection *connection);

/* Between rounds: runs `work`, which may block on the session, on another thread, and then `done`
 * on this one. False, with neither run, if the process has no descriptor or thread to spare. */
[[nodiscard]] bool connection_offload(struct connection *connection,
                                      void (*work)(void *argument, PGconn *session),
                                      void (*done)(void *argument), void *argument);
bool connection_is_offloaded(const struct connection *connection);

/* Makes whatever waits on the connection fail, even on another thread. */
void connection_interrupt(struct connection *connection);
