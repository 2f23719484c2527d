#include "tests/bench/paced.h"

#include <err.h>
#include <math.h>
#include <poll.h>

#include "proto/base/clock.h"

static struct load_report *tally; /* a callback's one context is taken by its call's due time */

static void take_answer(void *context, const struct carpool_answer *answer)
{
    struct carpool_results results = answer->results;
    struct carpool_result result = {.outcome = answer->outcome};
    (void)carpool_results_next(&results, &result);
    tally->operations++;
    tally->by_status[result.outcome.status]++;
    tally->errors += !carpool_status_succeeded(result.outcome.status);
    histogram_add(&tally->latency_ns, clock_now_ns() - (intptr_t)context);
}

/* Exponential gaps make the arrivals of many independent callers, as pgbench --rate does. */
static double gap_ns(uint64_t *seed, double rate)
{
    const double uniform = (double)load_draw(seed, UINT32_MAX) / UINT32_MAX;
    return -log(uniform) * NS_PER_SECOND / rate;
}

static void submit(struct carpool_client *client, const struct load_plan *plan, intptr_t due_ns)
{
    void *context = (void *)due_ns; // NOLINT(performance-no-int-to-ptr)
    if (carpool_submit(client, plan->next(plan->context), take_answer, context) != CARPOOL_OK) {
        errx(1, "the client refused a call");
    }
}

/* Or until the client has something to do. */
static void sleep_until(struct carpool_client *client, int64_t due_ns)
{
    const int64_t left_ns = due_ns - clock_now_ns();
    if (left_ns > 0) {
        struct pollfd watched = {.fd = carpool_descriptor(client), .events = POLLIN};
        const struct timespec left = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
        ppoll(&watched, 1, &left, NULL);
    }
}

void paced_run(struct carpool_client *client, const struct load_plan *plan, double rate,
               struct load_report *report)
{
    tally = report;
    const int64_t start_ns = clock_now_ns();
    const int64_t end_ns = start_ns + (int64_t)(plan->seconds * NS_PER_SECOND);
    uint64_t seed = start_ns;
    int64_t due_ns = start_ns;
    for (int64_t now_ns = start_ns; now_ns < end_ns; now_ns = clock_now_ns()) {
        while (due_ns <= now_ns && carpool_pending(client) < plan->in_flight) {
            submit(client, plan, due_ns);
            due_ns += llround(gap_ns(&seed, rate));
        }
        carpool_poll(client, carpool_pending(client) < plan->in_flight ? 0 : -1);
        sleep_until(client, due_ns);
    }
    while (carpool_pending(client) > 0) {
        carpool_poll(client, -1);
    }
    report->seconds = (double)(clock_now_ns() - start_ns) / NS_PER_SECOND;
}
