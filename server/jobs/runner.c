/* Tends a queue. Each time it tells the database which runs this replica has and how many more it
 * can take, and hears which it should have. That one exchange claims jobs, renews leases, gives
 * slots back and brings word of cancellations; and if its answer is lost, the next one puts that
 * right. A run that is done may already have claimed the next job, which then comes the same way.
 */
#include <event2/event.h>

#include "server/backend/pg/sql/rows.h"
#include "server/base/memory.h"
#include "server/jobs/run.h"

/* The parameters that add_runner gives. */
#define RUNNER "$1::text::uuid, $2::text[]::uuid[]"
#define RULES "$3::text::carpool.job_rules"

enum {
    IDLE_POLL_US = 1000 * 1000,
    /* Tending keeps leases alive, so it soon leaves a hung connection for another. */
    TEND_TIMEOUT_US = 5 * 1000 * 1000,
};

void runner_wake(struct job_queue *queue)
{
    jobs_set_timer(queue->jobs, queue->runner.timer, 0);
}

void runner_tend_soon(struct job_queue *queue)
{
    queue->runner.tend_due_us = 0;
    runner_wake(queue);
}

void runner_notice_cancel(struct job_queue *queue, struct carpool_text id)
{
    LIST_EACH (link, &queue->runner.runs) {
        if (text_equal(buffer_text(&run_of(link)->id), id)) {
            runner_tend_soon(queue);
        }
    }
}

void runner_free_connection(struct jobs *jobs)
{
    jobs->free_connections++;
    for (size_t i = 0; i < jobs->queue_count; i++) {
        if (jobs->queues[i].runner.lacked_connections) {
            runner_tend_soon(&jobs->queues[i]);
        }
    }
}

static void notice_all(struct job_queue *queue, enum run_event event, const char *why)
{
    LIST_EACH (link, &queue->runner.runs) {
        run_notice(run_of(link), event, why);
    }
}

static struct run *find_run(struct job_queue *queue, const char *token)
{
    LIST_EACH (link, &queue->runner.runs) {
        if (strcmp(token, run_of(link)->token) == 0) {
            return run_of(link);
        }
    }
    return NULL;
}

static struct job_queue *queue_of(struct script *tending)
{
    return CONTAINER_OF(tending, struct job_queue, runner.tending);
}

/* The result of carpool.runs_of. */
static void read_runs(struct pg_listener *listener, [[maybe_unused]] uint32_t subject,
                      const PGresult *result)
{
    enum {
        QUEUED,
        RUN,
        ID,
        FIELD,
        VALUE
    };
    struct job_queue *queue = queue_of(script_of(listener));
    queue->runner.lease_ends_us = queue->runner.tend_began_us + queue->config->jobs.lease_us;
    queue->counters->queued_jobs = (uint64_t)rows_integer(result, 0, QUEUED);
    for (int row = 1; row < PQntuples(result); row++) {
        struct run *run = find_run(queue, PQgetvalue(result, row, RUN));
        if (run == NULL) {
            run =
                run_new(queue, PQgetvalue(result, row, RUN), text_of(PQgetvalue(result, row, ID)));
        }
        run->is_confirmed = true;
        const struct carpool_value value = {
            .type = PQgetisnull(result, row, VALUE) ? CARPOOL_NULL : CARPOOL_TEXT,
            .text = text_of(PQgetvalue(result, row, VALUE)),
        };
        if (!PQgetisnull(result, row, FIELD)) {
            inputs_put_stored(&run->input, queue->inputs, text_of(PQgetvalue(result, row, FIELD)),
                              value);
        }
    }
    LIST_EACH (link, &queue->runner.runs) {
        if (!run_of(link)->is_confirmed) {
            run_notice(run_of(link), RUN_WITHDRAWN, NULL);
        }
    }
}

static void on_tended(struct script *script, enum verdict verdict,
                      [[maybe_unused]] struct carpool_outcome outcome)
{
    struct job_queue *queue = queue_of(script);
    struct runner *runner = &queue->runner;
    const bool is_answered = verdict == VERDICT_DONE;
    if (queue->jobs->is_stopping) {
        notice_all(queue, RUN_SHUT_DOWN, NULL);
    }
    runner->may_hold_slots =
        !list_is_empty(&runner->runs) || (!is_answered && !queue->jobs->is_stopping);
    if (runner->tend_due_us != 0) {
        runner->tend_due_us =
            engine_now_us(queue->jobs->engine) + (runner->may_hold_slots ? POLL_US : IDLE_POLL_US);
    }
    runner_wake(queue);
}

/* Two queues may count on the same connection. One of their runs then waits for the next. */
static uint32_t find_room(struct job_queue *queue, uint32_t run_count)
{
    const struct jobs *jobs = queue->jobs;
    const uint32_t most = jobs->is_stopping ? 0 : queue->config->jobs.max_running;
    const uint32_t room = most > run_count ? most - run_count : 0;
    const uint32_t connections = jobs->free_connections > 0 ? (uint32_t)jobs->free_connections : 0;
    queue->runner.lacked_connections = queue->sql != NULL && room > connections;
    return queue->runner.lacked_connections ? connections : room;
}

/* Returns how many runs it holds. */
static uint32_t add_runner(struct params *params, const struct job_queue *queue)
{
    struct buffer held = {0};
    uint32_t run_count = 0;
    LIST_EACH (link, &queue->runner.runs) {
        wire_put_text(&held, text_of(run_of(link)->token));
        run_count++;
    }
    memory_require(!held.failed);
    params_add_text(params, queue->jobs->name);
    params_add_texts(params, buffer_text(&held), run_count);
    params_add_text(params, queue->rules);
    buffer_free(&held);
    return run_count;
}

/* It may safely be done twice. The inputs, which may be large, come after the COMMIT. */
static void send_tending(struct script *script)
{
    struct job_queue *queue = queue_of(script);
    queue->runner.tend_began_us = engine_now_us(queue->jobs->engine);
    queue->runner.tend_due_us = CORE_NEVER;
    LIST_EACH (link, &queue->runner.runs) {
        run_of(link)->is_confirmed = false;
    }
    script_send_begin(script);
    const uint32_t run_count = add_runner(&script->params, queue);
    params_add_integer(&script->params, find_room(queue, run_count));
    const char *tend = "SELECT carpool.tend_line(" RUNNER ", $4::int8::integer, " RULES ")";
    script_send(script, (struct statement){.sql = tend});
    script_send(script, (struct statement){.sql = "COMMIT", .is_unprepared = true});
    script_send_settings(script);
    add_runner(&script->params, queue);
    const char *runs = "SELECT * FROM carpool.runs_of(" RUNNER ", " RULES ")";
    script_send(script, (struct statement){.sql = runs, .read = read_runs});
    script_end_round(script);
}

static bool is_tending(const struct job_queue *queue)
{
    return script_is_running(&queue->runner.tending);
}

static int64_t sooner(int64_t a_us, int64_t b_us)
{
    return a_us < b_us ? a_us : b_us;
}

/* A run stays while the database is being asked about it, or the answer would look like a new
 * claim.
 */
static int64_t advance_runs(struct job_queue *queue)
{
    int64_t due_us = CORE_NEVER;
    LIST_EACH (link, &queue->runner.runs) {
        struct run *run = run_of(link);
        due_us = sooner(due_us, run_advance(run));
        if (run_is_over(run) && !is_tending(queue)) {
            run_free(run);
            queue->runner.tend_due_us = 0;
        }
    }
    return due_us;
}

/* Once the lease is over another replica may start the same jobs, so ours must stop. */
static void on_timer(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct job_queue *queue = argument;
    struct runner *runner = &queue->runner;
    const int64_t now_us = engine_read_clock(queue->jobs->engine);
    if (now_us >= runner->lease_ends_us) {
        runner->lease_ends_us = CORE_NEVER;
        notice_all(queue, RUN_LEASE_ENDED, "its replica lost touch with the database");
    }
    const int64_t due_us = advance_runs(queue);
    if (queue->jobs->is_stopping && runner_is_done(queue)) {
        return;
    }
    if (!is_tending(queue) && now_us >= runner->tend_due_us) {
        runner->tend_due_us = CORE_NEVER;
        script_start(&runner->tending, now_us + TEND_TIMEOUT_US);
    }
    const int64_t tend_us = is_tending(queue) ? now_us + IDLE_POLL_US : runner->tend_due_us;
    jobs_set_timer(queue->jobs, runner->timer,
                   sooner(sooner(due_us, tend_us), runner->lease_ends_us));
}

void runner_open(struct job_queue *queue)
{
    struct runner *runner = &queue->runner;
    list_init(&runner->runs);
    runner->tending = (struct script){
        .pool = queue->jobs->pool,
        .use = POOL_READ, /* the share that writes cannot use up */
        .timeout_us = TEND_TIMEOUT_US,
        .send = send_tending,
        .done = on_tended,
    };
    runner->timer = jobs_new_timer(queue->jobs, on_timer, queue);
    runner->lease_ends_us = CORE_NEVER;
    runner_tend_soon(queue);
}

void runner_close(struct job_queue *queue)
{
    event_free(queue->runner.timer);
}

void runner_stop(struct job_queue *queue)
{
    notice_all(queue, RUN_SHUT_DOWN, NULL);
    runner_tend_soon(queue);
}

bool runner_is_done(const struct job_queue *queue)
{
    return !is_tending(queue) && !queue->runner.may_hold_slots;
}
