/* What becomes of one attempt at a job on this replica. No I/O and no clock.
 *
 * Two things move apart from each other: the work, and what the database has been told. A plug-in
 * that overruns its time is reported failed at once, yet holds its slot until it returns. */
#pragma once

#include "proto/carpool_types.h"

enum run_work {
    WORK_WAITING, /* for a database connection */
    WORK_EXECUTING,
    WORK_OVER,
};

enum run_ending {
    ENDING_OPEN,
    /* These three are still to be reported. */
    ENDING_DONE,
    ENDING_FAILED,
    ENDING_LOST, /* by nobody's fault; the job runs again if it has attempts left */
    /* There is nothing more to say. A job that has not ended goes back in the queue, at no cost. */
    ENDING_SETTLED,
};

/* Starts zeroed. */
struct run_state {
    enum run_work work;
    enum run_ending ending;
};

enum run_event {
    RUN_STARTED,
    RUN_SUCCEEDED,
    RUN_COMMITTED, /* it succeeded, and stored its own result */
    RUN_FAILED,
    RUN_INTERRUPTED, /* it ended for want of the database, perhaps while committing */
    RUN_OUT_OF_TIME,
    RUN_LEASE_ENDED,
    RUN_SHUT_DOWN,
    RUN_WITHDRAWN, /* the database says that the job has ended, or is another run's */
    RUN_REPORTED,
    RUN_REPORT_REFUSED, /* the database will never take this result or message */
};

/* The event for work that ended with `status`. `commits`: it stores its own result. */
enum run_event run_event_of(enum carpool_status status, bool commits);

struct run_state run_after(struct run_state state, enum run_event event);

/* What to report: "done", "failed", "lost" or NULL. */
const char *run_ending_name(struct run_state state);

static inline bool run_must_stop(struct run_state state)
{
    return state.work == WORK_EXECUTING && state.ending != ENDING_OPEN;
}

static inline bool run_holds_slot(struct run_state state)
{
    return state.work != WORK_OVER || state.ending != ENDING_SETTLED;
}
