/* Tends a line. Each time it tells the store which runs this replica has and how many more it can
 * take, and hears which it should have. That one exchange claims jobs, renews leases, gives slots
 * back and brings word of cancellations; and if its answer is lost, the next one puts that right.
 * A run that is done may already have claimed the next job, which then comes the same way. */
#include <event2/event.h>

#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/jobs/run.h"

enum {
    IDLE_POLL_US = 1000 * 1000,
};

void runner_wake(struct line *line)
{
    jobs_set_timer(line->jobs, line->runner.timer, 0);
}

void runner_tend_soon(struct line *line)
{
    line->runner.tend_due_us = 0;
    runner_wake(line);
}

void runner_notice_cancel(struct line *line, struct carpool_text id)
{
    LIST_EACH (link, &line->runner.runs) {
        if (text_equal(buffer_text(&run_of(link)->id), id)) {
            runner_tend_soon(line);
        }
    }
}

void runner_offer_seats(struct jobs *jobs)
{
    if (jobs->free_seats == 0) {
        return;
    }
    if (!list_is_empty(&jobs->waiting_runs)) {
        runner_wake(CONTAINER_OF(jobs->waiting_runs.next, struct run, waiting_link)->line);
    }
    for (size_t i = 0; i < jobs->line_count; i++) {
        if (jobs->lines[i].runner.lacked_seats) {
            runner_tend_soon(&jobs->lines[i]);
        }
    }
}

static void notice_all(struct line *line, enum run_event event, const char *why)
{
    LIST_EACH (link, &line->runner.runs) {
        run_notice(run_of(link), event, why);
    }
}

static struct run *find_run(struct line *line, struct carpool_text token)
{
    LIST_EACH (link, &line->runner.runs) {
        if (text_is(token, run_of(link)->execution.token)) {
            return run_of(link);
        }
    }
    return NULL;
}

static struct carpool_value value_in(struct carpool_row row, const char *name)
{
    struct carpool_value value = {.type = CARPOOL_NULL};
    carpool_row_find(row, name, &value);
    return value;
}

static void take_runs(struct line *line, struct carpool_rows rows)
{
    struct carpool_row row;
    if (carpool_rows_next(&rows, &row)) {
        line->desk.queued_jobs = (uint64_t)value_in(row, "queued").integer;
    }
    while (carpool_rows_next(&rows, &row)) {
        const struct carpool_text token = value_in(row, "run").text;
        struct run *run = find_run(line, token);
        if (run == NULL) {
            run = run_new(line, token, value_in(row, "id").text);
        }
        run->is_confirmed = true;
        const struct carpool_value field = value_in(row, "field");
        if (field.type != CARPOOL_NULL) {
            run_add_input(run, field.text, value_in(row, "value"));
        }
    }
    LIST_EACH (link, &line->runner.runs) {
        if (!run_of(link)->is_confirmed) {
            run_notice(run_of(link), RUN_WITHDRAWN, NULL);
        }
    }
}

static void on_tended(struct origin *origin, struct call *call)
{
    struct line *line = CONTAINER_OF(origin, struct line, runner.tended);
    struct runner *runner = &line->runner;
    const bool is_answered = jobs_outcome_of(call).status == CARPOOL_OK;
    runner->is_tending = false;
    if (is_answered) {
        runner->lease_ends_us = call->arrived_us + line->config->jobs.lease_us;
        take_runs(line, call->items[0].rows);
    }
    call_free(call);
    if (line->jobs->is_stopping) {
        notice_all(line, RUN_SHUT_DOWN, NULL);
    }
    runner->holds_slots =
        !list_is_empty(&runner->runs) || (!is_answered && !line->jobs->is_stopping);
    if (runner->tend_due_us != 0) {
        runner->tend_due_us =
            engine_now_us(line->jobs->engine) + (runner->holds_slots ? POLL_US : IDLE_POLL_US);
    }
    runner_wake(line);
}

/* Two lines may count on the same seat. One of their runs then waits for the next. */
static uint32_t find_room(struct line *line, uint32_t run_count)
{
    const struct jobs *jobs = line->jobs;
    const uint32_t most = jobs->is_stopping ? 0 : line->config->jobs.max_running;
    const uint32_t room = most > run_count ? most - run_count : 0;
    line->runner.lacked_seats = line->config->plugin.text == NULL && room > jobs->free_seats;
    return line->runner.lacked_seats ? jobs->free_seats : room;
}

static void tend(struct line *line)
{
    struct runner *runner = &line->runner;
    struct buffer held = {0};
    uint32_t run_count = 0;
    buffer_append_string(&held, "{");
    LIST_EACH (link, &runner->runs) {
        run_of(link)->is_confirmed = false;
        buffer_printf(&held, "%s%s", run_count++ > 0 ? "," : "", run_of(link)->execution.token);
    }
    buffer_append_string(&held, "}");
    memory_require(!held.failed);
    char digits[INTEGER_DIGITS];
    const struct carpool_text fields[] = {
        text_of(line->jobs->name),
        buffer_text(&held),
        text_of_integer(find_room(line, run_count), digits),
    };
    struct call *call = job_store_call_with(line->store, JOB_TEND, &(struct request){0}, fields);
    buffer_free(&held);
    runner->is_tending = true;
    runner->tend_due_us = CORE_NEVER;
    engine_submit(line->jobs->engine, call, &runner->tended);
}

static int64_t sooner(int64_t a_us, int64_t b_us)
{
    return a_us < b_us ? a_us : b_us;
}

/* A run stays while the store is being asked about it, or the answer would look like a new claim.
 */
static int64_t advance_runs(struct line *line)
{
    int64_t due_us = CORE_NEVER;
    LIST_EACH (link, &line->runner.runs) {
        struct run *run = run_of(link);
        due_us = sooner(due_us, run_advance(run));
        if (run_is_over(run) && !line->runner.is_tending) {
            run_free(run);
            line->runner.tend_due_us = 0;
        }
    }
    return due_us;
}

/* Once the lease is over another replica may start the same jobs, so ours must stop. */
static void on_timer(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct line *line = argument;
    struct runner *runner = &line->runner;
    const int64_t now_us = engine_read_clock(line->jobs->engine);
    if (now_us >= runner->lease_ends_us) {
        runner->lease_ends_us = CORE_NEVER;
        notice_all(line, RUN_LEASE_ENDED, "its replica lost touch with the database");
    }
    const int64_t due_us = advance_runs(line);
    if (line->jobs->is_stopping && runner_is_done(line)) {
        return;
    }
    if (!runner->is_tending && now_us >= runner->tend_due_us) {
        tend(line);
    }
    const int64_t tend_us = runner->is_tending ? now_us + IDLE_POLL_US : runner->tend_due_us;
    jobs_set_timer(line->jobs, runner->timer,
                   sooner(sooner(due_us, tend_us), runner->lease_ends_us));
}

void runner_open(struct line *line)
{
    struct runner *runner = &line->runner;
    list_init(&runner->runs);
    runner->tended = (struct origin){.door = DOOR_JOBS, .is_internal = true, .answered = on_tended};
    runner->timer = jobs_new_timer(line->jobs, on_timer, line);
    runner->lease_ends_us = CORE_NEVER;
    runner_tend_soon(line);
}

void runner_close(struct line *line)
{
    event_free(line->runner.timer);
    LIST_EACH (link, &line->runner.runs) {
        run_free(run_of(link));
    }
}

void runner_stop(struct line *line)
{
    notice_all(line, RUN_SHUT_DOWN, NULL);
    runner_tend_soon(line);
}

bool runner_is_done(const struct line *line)
{
    return !line->runner.is_tending && !line->runner.holds_slots;
}
