/* Load on a queue of jobs named 1 to COUNT in the pipeline `sleep`, over shared memory:
 *
 *     bench_jobs SOCKET submit COUNT           queues them
 *     bench_jobs SOCKET look COUNT SECONDS     looks at one after another, at random
 *     bench_jobs SOCKET wait COUNT SECONDS     is COUNT clients, each looking twice a second
 */
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "client/cli/bench/load.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#define LOOK_GAP_NS (500 * NS_PER_MS)

static struct load_report report;
static uint64_t job_count;

static const struct carpool_request *about_job(enum carpool_kind kind, uint64_t number)
{
    static char id[24];
    static const struct carpool_field seconds = {{"seconds", 7}, {.type = CARPOOL_INTEGER}};
    static const struct carpool_item input = {.fields = &seconds, .field_count = 1};
    static struct carpool_request request = {.pipeline = "sleep", .items = &input, .job = id};
    (void)snprintf(id, sizeof id, "%" PRIu64, number);
    request.kind = kind;
    request.item_count = kind == CARPOOL_SUBMIT_JOB;
    return &request;
}

static const struct carpool_request *next_submit(void *context)
{
    uint64_t *submitted = context;
    return *submitted < job_count ? about_job(CARPOOL_SUBMIT_JOB, ++*submitted) : NULL;
}

static const struct carpool_request *next_look(void *seed)
{
    return about_job(CARPOOL_LOOK_AT_JOB, load_draw(seed, job_count));
}

static struct carpool_client *open_client(const char *socket)
{
    struct carpool_client *client = carpool_open(&(struct carpool_options){.shm = socket});
    if (client == NULL) {
        err(1, "cannot make a client");
    }
    return client;
}

static void run_plan(const char *socket, struct load_plan plan)
{
    uint64_t state = 0;
    plan.context = &state;
    struct carpool_client *client = open_client(socket);
    if (!load_run(client, &plan, &report)) {
        err(1, "cannot run the load");
    }
    carpool_close(client);
}

/* ---- A crowd. Its looks leave on time whether or not earlier ones have been answered. ---- */

struct waiter {
    struct carpool_client *client;
    int64_t asked_ns; /* of its oldest unanswered look */
};

static uint64_t unanswered_count;

static void take_look(void *context, const struct carpool_answer *answer)
{
    const struct waiter *waiter = context;
    struct carpool_results results = answer->results;
    struct carpool_result result = {.outcome = answer->outcome};
    carpool_results_next(&results, &result);
    histogram_add(&report.latency_ns, (uint64_t)(clock_now_ns() - waiter->asked_ns));
    report.operations++;
    report.by_status[result.outcome.status]++;
    unanswered_count--;
}

static void look(struct waiter *waiter, uint64_t number)
{
    if (carpool_pending(waiter->client) == 0) {
        waiter->asked_ns = clock_now_ns();
    }
    if (carpool_submit(waiter->client, about_job(CARPOOL_LOOK_AT_JOB, number), take_look, waiter) !=
        CARPOOL_OK) {
        errx(1, "cannot submit a look");
    }
    unanswered_count++;
    carpool_poll(waiter->client, 0);
}

/* Through ppoll, as the looks are less than epoll's millisecond apart. */
static void take_answers(int loop, int64_t wait_ns)
{
    const struct timespec wait = {wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND};
    ppoll(&(struct pollfd){.fd = loop, .events = POLLIN}, 1, &wait, NULL);
    struct epoll_event ready[64];
    const int count = epoll_wait(loop, ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        carpool_poll(ready[i].data.ptr, 0);
    }
}

static void attach(struct waiter *waiter, const char *socket, int loop)
{
    struct carpool_reply reply = {0};
    waiter->client = open_client(socket);
    carpool_call(waiter->client, about_job(CARPOOL_LOOK_AT_JOB, 1), &reply);
    carpool_reply_free(&reply);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = waiter->client};
    if (epoll_ctl(loop, EPOLL_CTL_ADD, carpool_descriptor(waiter->client), &event) != 0) {
        err(1, "cannot watch a client");
    }
}

static void look_in_turn(struct waiter *waiters, int loop, double seconds)
{
    const int64_t start_ns = clock_now_ns();
    const int64_t gap_ns = LOOK_GAP_NS / (int64_t)job_count;
    for (int64_t turn = 0; (double)(turn * gap_ns) < seconds * (double)NS_PER_SECOND;) {
        const int64_t wait_ns = start_ns + turn * gap_ns - clock_now_ns();
        take_answers(loop, wait_ns > 0 ? wait_ns : 0);
        if (clock_now_ns() >= start_ns + turn * gap_ns) {
            const uint64_t place = (uint64_t)turn++ % job_count;
            look(&waiters[place], place + 1);
        }
    }
    while (unanswered_count > 0) {
        take_answers(loop, NS_PER_SECOND);
    }
    report.seconds = (double)(clock_now_ns() - start_ns) / (double)NS_PER_SECOND;
}

static void run_crowd(const char *socket, double seconds)
{
    struct waiter *waiters = calloc(job_count, sizeof *waiters);
    const int loop = epoll_create1(EPOLL_CLOEXEC);
    if (waiters == NULL || loop < 0) {
        err(1, "cannot make the crowd");
    }
    for (uint64_t i = 0; i < job_count; i++) {
        attach(&waiters[i], socket, loop);
    }
    look_in_turn(waiters, loop, seconds);
    for (uint64_t i = 0; i < job_count; i++) {
        carpool_close(waiters[i].client);
    }
    free(waiters);
}

int main(int argc, char **argv)
{
    job_count = argc >= 4 ? strtoull(argv[3], NULL, 10) : 0;
    if (job_count == 0) {
        errx(2, "usage: SOCKET submit|look|wait COUNT [SECONDS]");
    }
    const double seconds = argc > 4 ? strtod(argv[4], NULL) : 3600;
    if (strcmp(argv[2], "submit") == 0) {
        run_plan(argv[1], (struct load_plan){4096, seconds, next_submit, NULL});
    } else if (strcmp(argv[2], "look") == 0) {
        run_plan(argv[1], (struct load_plan){1, seconds, next_look, NULL});
    } else {
        run_crowd(argv[1], seconds);
    }
    load_print_json(&report, stdout);
    return 0;
}
