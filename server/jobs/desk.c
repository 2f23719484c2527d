/* Answers callers' job calls. Each becomes a call to the store, and a watch a look now and then. */
#include <event2/event.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/core/schema/convert.h"
#include "server/jobs/line.h"

enum {
    LONGEST_ID_BYTES = 200,
    MOST_WATCHES = 65536,
    LONGEST_WATCH_US = 25 * 1000 * 1000,
    /* A watch keeps a fifth of its time, or this much, for its last look and the way back. */
    WATCH_MARGIN_US = 1000 * 1000,
    SHORTEST_POLL_US = 10 * 1000,
};

/* A caller's call, until it is answered. */
struct errand {
    struct line *line;
    struct call *call;
    struct event *timer; /* for its next step; NULL until one is needed */
    bool is_checked;     /* by the plug-in, and still to be submitted */

    /* A watch's own. */
    struct list link;
    int64_t ends_us;
    bool is_waiting; /* between looks */
    bool has_news;   /* that the look in flight may have missed */
};

static bool is_watch(const struct errand *errand)
{
    return errand->call->request.kind == CARPOOL_WATCH_JOB;
}

static void send_errand(struct errand *errand, struct call *asking)
{
    asking->context = errand;
    asking->identity = errand->call->identity;
    engine_submit(errand->line->jobs->engine, asking, &errand->line->errands);
}

static void ask_about_ticket(struct errand *errand, enum job_operation operation)
{
    const struct call *call = errand->call;
    const struct carpool_text fields[] = {text_of(call->identity->name), call->request.job};
    send_errand(errand,
                job_store_call_with(errand->line->store, operation, &call->request, fields));
}

static struct carpool_row input_of(const struct errand *errand)
{
    struct carpool_text items = errand->call->request.items;
    struct request_item input = {0};
    memory_require(request_next_item(&items, &input));
    return input.row;
}

static void submit(struct errand *errand)
{
    send_errand(errand, job_store_call(errand->line->store, JOB_SUBMIT, &errand->call->request,
                                       input_of(errand)));
}

static void ask_for_check(struct errand *errand)
{
    const struct request request = {
        .tag = errand->call->request.tag,
        .kind = CARPOOL_QUERY,
        .timeout_ms = errand->call->request.timeout_ms,
        .pipeline = text_of(errand->line->checker),
    };
    struct call *asking = job_call_new(request, input_of(errand));
    asking->context = errand;
    engine_submit(errand->line->jobs->engine, asking, &errand->line->checks);
}

/* The step that follows a check is the submit, and any other a look. */
static void on_step_due(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct errand *errand = argument;
    errand->is_waiting = false;
    errand->has_news = false;
    if (errand->is_checked) {
        errand->is_checked = false;
        submit(errand);
    } else {
        ask_about_ticket(errand, JOB_LOOK);
    }
}

static void go_on_at(struct errand *errand, int64_t due_us)
{
    if (errand->timer == NULL) {
        errand->timer = jobs_new_timer(errand->line->jobs, on_step_due, errand);
    }
    errand->is_waiting = true;
    jobs_set_timer(errand->line->jobs, errand->timer, due_us);
}

/* All of a line's watches look at the same moments, and so share their batches. Their looks are
 * also what keeps their jobs from being abandoned. A timer can fire a little early. */
static int64_t next_poll_us(const struct line *line, int64_t now_us)
{
    const int64_t half_us = line->config->jobs.abandon_after_us / 2;
    int64_t interval_us = half_us > 0 && half_us < POLL_US ? half_us : POLL_US;
    interval_us = interval_us > SHORTEST_POLL_US ? interval_us : SHORTEST_POLL_US;
    return ((now_us + interval_us / 2) / interval_us + 1) * interval_us;
}

/* True if the watch goes on. */
static bool keep_watching(struct errand *errand)
{
    const struct jobs *jobs = errand->line->jobs;
    const int64_t now_us = engine_now_us(jobs->engine);
    if (now_us >= errand->ends_us || errand->call->cancelled || jobs->is_stopping) {
        return false;
    }
    const int64_t due_us = errand->has_news ? now_us : next_poll_us(errand->line, now_us);
    go_on_at(errand, due_us < errand->ends_us ? due_us : errand->ends_us);
    return true;
}

static void finish(struct errand *errand, const struct call *asking)
{
    struct call *call = errand->call;
    struct buffer *answer = call_prepare_answer(call);
    call_put_answer(asking, answer);
    memory_require(!answer->failed);
    call->answer_bytes = answer->size;

    struct line *line = errand->line;
    line->watch_count -= is_watch(errand);
    list_remove(&errand->link);
    if (errand->timer != NULL) {
        event_free(errand->timer);
    }
    free(errand);
    core_hand_back(engine_core(line->jobs->engine), call);
}

struct ticket {
    struct carpool_value state;
    struct carpool_value position;
};

static bool read_ticket(const struct call *asking, struct ticket *ticket)
{
    struct carpool_rows rows = asking->items[0].rows;
    struct carpool_row row;
    return jobs_outcome_of(asking).status == CARPOOL_OK && carpool_rows_next(&rows, &row) &&
           carpool_row_find(row, "state", &ticket->state) &&
           carpool_row_find(row, "position", &ticket->position);
}

/* Further back in line, a job starts only when another ends, and that replica then tends. */
static void spread_news(struct errand *errand, const struct ticket *ticket)
{
    struct line *line = errand->line;
    if (text_is(ticket->state.text, "cancelled")) {
        desk_wake(line, errand->call->request.job);
        runner_notice_cancel(line, errand->call->request.job);
    } else if (ticket->position.type == CARPOOL_INTEGER &&
               ticket->position.integer < line->config->jobs.max_running) {
        runner_tend_soon(line);
    }
}

/* True if another look is to come. */
static bool follow_up(struct errand *errand, const struct call *asking, const struct ticket *ticket)
{
    const struct carpool_text state = ticket->state.text;
    if (asking->request.kind == CARPOOL_QUERY) {
        return is_watch(errand) && (text_is(state, "queued") || text_is(state, "running")) &&
               keep_watching(errand);
    }
    spread_news(errand, ticket);
    const bool lacks_outcome = text_is(state, "done") || text_is(state, "failed");
    if (lacks_outcome) {
        go_on_at(errand, 0);
    }
    return lacks_outcome;
}

static void on_answered(struct origin *origin, struct call *asking)
{
    (void)origin;
    struct errand *errand = asking->context;
    struct ticket ticket;
    if (!read_ticket(asking, &ticket) || !follow_up(errand, asking, &ticket)) {
        finish(errand, asking);
    }
    call_free(asking);
}

static void on_checked(struct origin *origin, struct call *asking)
{
    (void)origin;
    struct errand *errand = asking->context;
    if (jobs_outcome_of(asking).status == CARPOOL_OK) {
        errand->is_checked = true;
        go_on_at(errand, 0);
    } else {
        finish(errand, asking);
    }
    call_free(asking);
}

static void begin_watch(struct errand *errand)
{
    const int64_t timeout_us = (int64_t)errand->call->request.timeout_ms * 1000;
    const int64_t margin_us = timeout_us / 5 < WATCH_MARGIN_US ? timeout_us / 5 : WATCH_MARGIN_US;
    const bool is_sooner = timeout_us > 0 && timeout_us - margin_us < LONGEST_WATCH_US;
    errand->ends_us =
        errand->call->arrived_us + (is_sooner ? timeout_us - margin_us : LONGEST_WATCH_US);
    list_append(&errand->line->watches, &errand->link);
    errand->line->watch_count++;
}

static struct carpool_outcome check(const struct line *line, const struct call *call)
{
    const struct request *request = &call->request;
    if (request->job.size == 0 || request->job.size > LONGEST_ID_BYTES ||
        !convert_is_text(request->job)) {
        return outcome_of(CARPOOL_INVALID, "a job's id is 1 to 200 bytes of UTF-8, with no NUL");
    }
    if (call->item_count != (request->kind == CARPOOL_SUBMIT_JOB ? 1 : 0)) {
        return outcome_of(CARPOOL_INVALID, "a submit has one input, and other job calls have none");
    }
    if (request->kind == CARPOOL_WATCH_JOB && line->watch_count == MOST_WATCHES) {
        return outcome_of(CARPOOL_OVERLOADED, "too many callers are watching; look instead");
    }
    return (struct carpool_outcome){.status = CARPOOL_OK};
}

static void take(struct desk *desk, struct call *call)
{
    struct line *line = CONTAINER_OF(desk, struct line, desk);
    call->outcome = check(line, call);
    if (call->outcome.status != CARPOOL_OK) {
        core_hand_back(engine_core(line->jobs->engine), call);
        return;
    }
    struct errand *errand = memory_new(1, sizeof *errand);
    errand->line = line;
    errand->call = call;
    list_init(&errand->link);
    if (is_watch(errand)) {
        begin_watch(errand);
    }
    if (call->request.kind == CARPOOL_SUBMIT_JOB) {
        (line->checker != NULL ? ask_for_check : submit)(errand);
    } else {
        ask_about_ticket(errand, call->request.kind == CARPOOL_CANCEL_JOB ? JOB_CANCEL : JOB_LOOK);
    }
}

void desk_open(struct line *line)
{
    line->desk = (struct desk){.take = take, .capacity = line->config->jobs.capacity};
    line->errands =
        (struct origin){.door = DOOR_JOBS, .is_internal = true, .answered = on_answered};
    line->checks = (struct origin){.door = DOOR_JOBS, .is_internal = true, .answered = on_checked};
    list_init(&line->watches);
}

static void wake(struct errand *errand)
{
    errand->has_news = true;
    if (errand->is_waiting) {
        go_on_at(errand, 0);
    }
}

void desk_wake(struct line *line, struct carpool_text id)
{
    LIST_EACH (link, &line->watches) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (text_equal(errand->call->request.job, id)) {
            wake(errand);
        }
    }
}

void desk_wake_all(struct line *line)
{
    LIST_EACH (link, &line->watches) {
        wake(CONTAINER_OF(link, struct errand, link));
    }
}
