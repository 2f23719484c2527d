/* A few statements that go to the database in one round, on a connection of the pool's. It is for
 * all that is not a pipeline's batch. A script runs again if it meets a lock timeout, a deadlock or
 * a broken connection, unless it may have committed. Engine thread only. */
#pragma once

#include "server/backend/pg/connection/pool.h"

/* Embed it. It may be started again once it is done. */
struct script {
    /* For its owner to set; the rest starts zeroed. */
    struct pool *pool;
    enum pool_use use;
    int64_t timeout_us; /* for each attempt, once it has a connection */
    /* Sends the statements of one attempt, and ends with one of the three last steps below. */
    void (*send)(struct script *script);
    /* Or NULL. `outcome` is OK only with VERDICT_DONE, and is borrowed. May free the script. */
    void (*done)(struct script *script, enum verdict verdict, struct carpool_outcome outcome);

    struct pg_listener listener;
    struct pool_waiter waiter;
    struct connection *connection; /* NULL while it waits for one */
    struct event *timer;           /* NULL unless it is running */
    int64_t deadline_us;
    uint32_t attempts;
    bool is_committing;
    bool has_timed_out;
    struct params params;
    PGresult *error;
    uint32_t error_subject; /* of the statement that failed, or 0; `done` may read it */
};

/* No attempt begins after `deadline_us`. Nothing is called back before this returns. */
void script_start(struct script *script, int64_t deadline_us);

static inline bool script_is_running(const struct script *script)
{
    return script->timer != NULL;
}

/* Ends it without `done`, if it is running. For shutdown. */
void script_cancel(struct script *script);

/* For `send` and its readers. */

static inline struct script *script_of(struct pg_listener *listener)
{
    return CONTAINER_OF(listener, struct script, listener);
}

/* Sends the statement with `script->params`, and empties those. */
void script_send(struct script *script, struct statement statement);

/* Needed before statements outside script_send_begin, for the sake of a pooler. */
void script_send_settings(struct script *script);

/* READ COMMITTED, whatever the database's default, so that what is counted after taking a lock is
 * seen afresh. */
void script_send_begin(struct script *script);

/* The last steps. The COMMIT goes in the same round as the rest, so a replica that freezes holds no
 * locks; if its answer is lost, the verdict is UNKNOWN. script_skip is in place of sending. */
void script_commit(struct script *script);
void script_end_round(struct script *script);
void script_skip(struct script *script, enum verdict verdict, struct carpool_outcome outcome);
