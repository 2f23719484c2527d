#include "server/jobs/run_state.h"

enum run_event run_event_of(enum carpool_status status, bool commits)
{
    switch (status) {
    case CARPOOL_OK:
    case CARPOOL_NOT_FOUND: /* no row is a result too */
        return commits ? RUN_COMMITTED : RUN_SUCCEEDED;
    case CARPOOL_OVERLOADED:
    case CARPOOL_UNAVAILABLE:
    case CARPOOL_UNKNOWN:
        return RUN_INTERRUPTED;
    default:
        return RUN_FAILED;
    }
}

/* The first event that decides a run's ending stands: what a stopped run then answers means
 * nothing.
 */
static const struct {
    enum run_ending decides;
    bool ends_work;
    bool overrules;
} events[] = {
    [RUN_STARTED] = {ENDING_OPEN, false, false},
    [RUN_SUCCEEDED] = {ENDING_DONE, true, false},
    [RUN_COMMITTED] = {ENDING_SETTLED, true, true},
    [RUN_FAILED] = {ENDING_FAILED, true, false},
    [RUN_INTERRUPTED] = {ENDING_LOST, true, false},
    [RUN_OUT_OF_TIME] = {ENDING_FAILED, false, false},
    [RUN_LEASE_ENDED] = {ENDING_LOST, false, false},
    [RUN_SHUT_DOWN] = {ENDING_SETTLED, false, false},
    [RUN_WITHDRAWN] = {ENDING_SETTLED, false, true},
    [RUN_REPORTED] = {ENDING_SETTLED, false, true},
    [RUN_REPORT_REFUSED] = {ENDING_FAILED, false, true},
};

struct run_state run_after(struct run_state state, enum run_event event)
{
    if (state.work == WORK_WAITING) {
        return event == RUN_STARTED ? (struct run_state){WORK_EXECUTING, ENDING_OPEN}
                                    : (struct run_state){WORK_OVER, ENDING_SETTLED};
    }
    if (events[event].ends_work) {
        state.work = WORK_OVER;
    }
    if (state.ending == ENDING_OPEN ||
        (events[event].overrules && state.ending != ENDING_SETTLED)) {
        state.ending = events[event].decides;
    }
    return state;
}

const char *run_ending_name(struct run_state state)
{
    static const char *const endings[ENDING_SETTLED + 1] = {
        [ENDING_DONE] = "done", [ENDING_FAILED] = "failed", [ENDING_LOST] = "lost"};
    return endings[state.ending];
}
