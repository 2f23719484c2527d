#include "proto/base/text.h"
#include "server/jobs/run_state.h"
#include "tests/unit/suite.h"

enum {
    MOST_EVENTS = 2,
};

/* What happens after RUN_STARTED, which is also what fills an unused place. */
static const struct story {
    const char *name;
    enum run_event events[MOST_EVENTS];
    const char *ending;
    bool must_stop;
    bool holds_slot;
} stories[] = {
    {"a result is reported", {RUN_SUCCEEDED}, "done", false, true},
    {"and then frees its slot", {RUN_SUCCEEDED, RUN_REPORTED}, NULL, false, false},
    {"a command needs no report", {RUN_COMMITTED}, NULL, false, false},
    {"a failure is final", {RUN_FAILED}, "failed", false, true},
    {"a lost connection is not", {RUN_INTERRUPTED}, "lost", false, true},
    {"an overrun is reported at once", {RUN_OUT_OF_TIME}, "failed", true, true},
    {"yet holds its slot", {RUN_OUT_OF_TIME, RUN_REPORTED}, NULL, true, true},
    {"a late result is dropped", {RUN_OUT_OF_TIME, RUN_SUCCEEDED}, "failed", false, true},
    {"a late commit stands", {RUN_OUT_OF_TIME, RUN_COMMITTED}, NULL, false, false},
    {"a cancelled run is stopped", {RUN_WITHDRAWN}, NULL, true, true},
    {"and its result dropped", {RUN_SUCCEEDED, RUN_WITHDRAWN}, NULL, false, false},
    {"shutdown is no failure", {RUN_SHUT_DOWN, RUN_FAILED}, NULL, false, false},
    {"shutdown keeps a result", {RUN_SUCCEEDED, RUN_SHUT_DOWN}, "done", false, true},
    {"a lease's end stops the work", {RUN_LEASE_ENDED}, "lost", true, true},
    {"but keeps a result", {RUN_SUCCEEDED, RUN_LEASE_ENDED}, "done", false, true},
    {"a refused result fails", {RUN_SUCCEEDED, RUN_REPORT_REFUSED}, "failed", false, true},
};

START_TEST(a_run_ends_as_its_story_says)
{
    const struct story *story = &stories[_i];
    struct run_state state = run_after((struct run_state){0}, RUN_STARTED);
    for (size_t i = 0; i < MOST_EVENTS && story->events[i] != RUN_STARTED; i++) {
        state = run_after(state, story->events[i]);
    }
    ck_assert_pstr_eq(run_ending_name(state), story->ending);
    ck_assert_msg(run_must_stop(state) == story->must_stop, "%s", story->name);
    ck_assert_msg(run_holds_slot(state) == story->holds_slot, "%s", story->name);
}
END_TEST

static const enum run_event stops[] = {RUN_LEASE_ENDED, RUN_SHUT_DOWN, RUN_WITHDRAWN};

START_TEST(a_run_that_never_started_costs_no_attempt)
{
    const struct run_state state = run_after((struct run_state){0}, stops[_i]);
    ck_assert_ptr_null(run_ending_name(state));
    ck_assert(!run_holds_slot(state));
}
END_TEST

static const struct {
    enum carpool_status status;
    bool commits;
    enum run_event event;
} outcomes[] = {
    {CARPOOL_OK, false, RUN_SUCCEEDED},        {CARPOOL_OK, true, RUN_COMMITTED},
    {CARPOOL_NOT_FOUND, false, RUN_SUCCEEDED}, {CARPOOL_NOT_FOUND, true, RUN_COMMITTED},
    {CARPOOL_UNKNOWN, true, RUN_INTERRUPTED},  {CARPOOL_UNAVAILABLE, false, RUN_INTERRUPTED},
    {CARPOOL_INVALID, true, RUN_FAILED},       {CARPOOL_INTERNAL, false, RUN_FAILED},
};

START_TEST(a_status_is_a_result_a_failure_or_a_reason_to_run_again)
{
    ck_assert_int_eq(run_event_of(outcomes[_i].status, outcomes[_i].commits), outcomes[_i].event);
}
END_TEST

Suite *test_suite(void)
{
    TCase *cases = tcase_create("run_state");
    tcase_add_loop_test(cases, a_run_ends_as_its_story_says, 0, COUNT_OF(stories));
    tcase_add_loop_test(cases, a_run_that_never_started_costs_no_attempt, 0, COUNT_OF(stops));
    tcase_add_loop_test(cases, a_status_is_a_result_a_failure_or_a_reason_to_run_again, 0,
                        COUNT_OF(outcomes));
    Suite *suite = suite_create("job_run");
    suite_add_tcase(suite, cases);
    return suite;
}
