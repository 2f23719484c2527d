#include "server/jobs/fate.h"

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

/* The first event that decides a run's fate stands: what a stopped run then answers means nothing.
 */
static const struct {
    enum run_fate decides;
    bool ends_work;
    bool overrules;
} events[] = {
    [RUN_STARTED] = {FATE_OPEN, false, false},
    [RUN_SUCCEEDED] = {FATE_DONE, true, false},
    [RUN_COMMITTED] = {FATE_SETTLED, true, true},
    [RUN_FAILED] = {FATE_FAILED, true, false},
    [RUN_INTERRUPTED] = {FATE_LOST, true, false},
    [RUN_OUT_OF_TIME] = {FATE_FAILED, false, false},
    [RUN_LEASE_ENDED] = {FATE_LOST, false, false},
    [RUN_SHUT_DOWN] = {FATE_SETTLED, false, false},
    [RUN_WITHDRAWN] = {FATE_SETTLED, false, true},
    [RUN_REPORTED] = {FATE_SETTLED, false, true},
    [RUN_REPORT_REFUSED] = {FATE_FAILED, false, true},
};

struct run_state run_after(struct run_state state, enum run_event event)
{
    if (state.work == WORK_WAITING) {
        return event == RUN_STARTED ? (struct run_state){WORK_EXECUTING, FATE_OPEN}
                                    : (struct run_state){WORK_OVER, FATE_SETTLED};
    }
    if (events[event].ends_work) {
        state.work = WORK_OVER;
    }
    if (state.fate == FATE_OPEN || (events[event].overrules && state.fate != FATE_SETTLED)) {
        state.fate = events[event].decides;
    }
    return state;
}

const char *run_ending(struct run_state state)
{
    static const char *const endings[FATE_SETTLED + 1] = {
        [FATE_DONE] = "done", [FATE_FAILED] = "failed", [FATE_LOST] = "lost"};
    return endings[state.fate];
}
