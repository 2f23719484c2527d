/* Answers callers' job calls. Each joins a batch of its operation; a submit first passes the
 * plug-in's check, if there is one, and a watch looks again and again. */
#include <event2/event.h>

#include "server/core/schema/convert.h"
#include "server/jobs/queue.h"

enum {
    LONGEST_ID_BYTES = 200,
    MOST_WATCHES = 65536,
    LONGEST_WATCH_US = 25 * 1000 * 1000,
    /* A watch keeps a fifth of its time, or this much, for its last look and the way back. */
    WATCH_MARGIN_US = 1000 * 1000,
    SHORTEST_POLL_US = 10 * 1000,
};

static bool is_watch(const struct call *call)
{
    return call->request.kind == CARPOOL_WATCH_JOB;
}

static void finish(struct ticket_call *asked)
{
    asked->queue->watch_count -= is_watch(asked->call);
    list_remove(&asked->link);
    list_remove(&asked->watch_link);
    event_free(asked->timer);
    service_hand_back(asked->call);
}

static void refuse(struct ticket_call *asked, struct carpool_outcome failure)
{
    ticket_call_fail(asked, failure);
    finish(asked);
}

static void set_deadline(struct ticket_call *asked)
{
    struct jobs *jobs = asked->queue->jobs;
    asked->call->deadline_us = engine_now_us(jobs->engine) + service_timeout_us(asked->call);
    jobs_set_timer(jobs, asked->timer, asked->call->deadline_us);
}

static void look_again(struct ticket_call *asked)
{
    asked->is_between_looks = false;
    asked->has_news = false;
    set_deadline(asked);
    ticket_batcher_add(&asked->queue->looks, asked);
}

/* A call whose batch is in flight is left to that batch. */
static void on_timer([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                     void *argument)
{
    struct ticket_call *asked = argument;
    engine_read_clock(asked->queue->jobs->engine);
    if (asked->is_between_looks) {
        look_again(asked);
    } else if (!list_is_empty(&asked->link)) {
        if (asked->check_number > 0) {
            task_cancel(asked->queue->check, asked->check_number - 1);
        }
        refuse(asked, outcome_of(CARPOOL_TIMEOUT, ""));
    }
}

/* All of a queue's watches look at the same moments, and so share their batches. Their looks are
 * also what keeps their jobs from being abandoned. A timer can fire a little early. */
static int64_t next_poll_us(const struct job_queue *queue, int64_t now_us)
{
    const int64_t half_us = queue->config->jobs.abandon_after_us / 2;
    int64_t interval_us = half_us > 0 && half_us < POLL_US ? half_us : POLL_US;
    interval_us = interval_us > SHORTEST_POLL_US ? interval_us : SHORTEST_POLL_US;
    return ((now_us + interval_us / 2) / interval_us + 1) * interval_us;
}

static int64_t end_of_watch_us(const struct call *call)
{
    const int64_t timeout_us = (int64_t)call->request.timeout_ms * 1000;
    const int64_t margin_us = timeout_us / 5 < WATCH_MARGIN_US ? timeout_us / 5 : WATCH_MARGIN_US;
    const bool is_sooner = timeout_us > 0 && timeout_us - margin_us < LONGEST_WATCH_US;
    return call->arrived_us + (is_sooner ? timeout_us - margin_us : LONGEST_WATCH_US);
}

static void go_on_watching(struct ticket_call *asked)
{
    struct jobs *jobs = asked->queue->jobs;
    const int64_t now_us = engine_now_us(jobs->engine);
    const int64_t ends_us = end_of_watch_us(asked->call);
    if (now_us >= ends_us || asked->call->cancelled || jobs->is_stopping) {
        finish(asked);
        return;
    }
    const int64_t due_us = asked->has_news ? now_us : next_poll_us(asked->queue, now_us);
    asked->is_between_looks = true;
    jobs_set_timer(jobs, asked->timer, due_us < ends_us ? due_us : ends_us);
}

/* Further back in the queue, a job starts only when another ends, and that replica then tends. */
static void spread_news(const struct ticket_call *asked)
{
    struct job_queue *queue = asked->queue;
    if (asked->state == TICKET_CANCELLED) {
        calls_wake_watches(queue, asked->call->request.job);
        runner_notice_cancel(queue, asked->call->request.job);
    } else if (asked->state == TICKET_PENDING && asked->position >= 0 &&
               asked->position < queue->config->jobs.max_running) {
        runner_tend_soon(queue);
    }
}

void calls_go_on(struct ticket_call *asked, const struct ticket_batcher *batcher)
{
    const bool has_looked = batcher == &asked->queue->looks;
    if (!has_looked) {
        spread_news(asked);
    }
    if (!has_looked && asked->state == TICKET_FINISHED) {
        look_again(asked);
    } else if (is_watch(asked->call) && asked->state == TICKET_PENDING) {
        go_on_watching(asked);
    } else {
        finish(asked);
    }
}

static void check_next(struct job_queue *queue);

static void on_checked(void *argument)
{
    struct job_queue *queue = argument;
    LIST_EACH (link, &queue->unchecked) {
        struct ticket_call *asked = ticket_call_of(link);
        if (asked->check_number == 0) {
            break;
        }
        const struct carpool_outcome outcome = task_outcome(queue->check, asked->check_number - 1);
        asked->check_number = 0;
        list_remove(link);
        if (outcome.status == CARPOOL_OK) {
            ticket_batcher_add(&queue->submits, asked);
        } else {
            refuse(asked, outcome);
        }
    }
    task_free(queue->check);
    queue->check = NULL;
    check_next(queue);
}

/* With one check at a time, submits keep their order. */
static void check_next(struct job_queue *queue)
{
    if (queue->check != NULL || list_is_empty(&queue->unchecked)) {
        return;
    }
    const struct item *items[MOST_BATCH_CALLS];
    uint32_t count = 0;
    size_t size_bytes = 0;
    LIST_EACH (link, &queue->unchecked) {
        if (count == MOST_BATCH_CALLS || size_bytes >= MOST_BATCH_BYTES) {
            break;
        }
        struct ticket_call *asked = ticket_call_of(link);
        items[count++] = asked->call->items;
        asked->check_number = count;
        size_bytes += asked->call->size_bytes;
    }
    queue->check = task_start(engine_events(queue->jobs->engine), queue->plugin, TASK_CHECK, items,
                              count, on_checked, queue);
}

static void submit(struct ticket_call *asked)
{
    struct job_queue *queue = asked->queue;
    const struct carpool_outcome problem = service_bind(asked->call, &queue->inputs->schema);
    if (problem.status != CARPOOL_OK) {
        refuse(asked, problem);
    } else if (queue->plugin != NULL && queue->plugin->plugin->check != NULL) {
        list_append(&queue->unchecked, &asked->link);
        check_next(queue);
    } else {
        ticket_batcher_add(&queue->submits, asked);
    }
}

static struct carpool_outcome check_call(const struct job_queue *queue, const struct call *call)
{
    const struct request *request = &call->request;
    if (request->job.size == 0 || request->job.size > LONGEST_ID_BYTES ||
        !convert_is_text(request->job)) {
        return outcome_of(CARPOOL_INVALID, "a job's id is 1 to 200 bytes of UTF-8, with no NUL");
    }
    if (call->item_count != (request->kind == CARPOOL_SUBMIT_JOB ? 1 : 0)) {
        return outcome_of(CARPOOL_INVALID, "a submit has one input, and other job calls have none");
    }
    if (is_watch(call) && queue->watch_count == MOST_WATCHES) {
        return outcome_of(CARPOOL_OVERLOADED, "too many callers are watching; look instead");
    }
    return (struct carpool_outcome){.status = CARPOOL_OK};
}

void calls_take(struct call_service *service, struct call *call)
{
    struct job_queue *queue = CONTAINER_OF(service, struct job_queue, service);
    call->outcome = check_call(queue, call);
    if (call->outcome.status != CARPOOL_OK) {
        service_hand_back(call);
        return;
    }
    struct ticket_call *asked = arena_take(&call->arena, sizeof *asked);
    *asked = (struct ticket_call){
        .call = call,
        .queue = queue,
        .timer = jobs_new_timer(queue->jobs, on_timer, asked),
    };
    list_init(&asked->link);
    list_init(&asked->watch_link);
    set_deadline(asked);
    if (is_watch(call)) {
        list_append(&queue->watches, &asked->watch_link);
        queue->watch_count++;
    }
    if (call->request.kind == CARPOOL_SUBMIT_JOB) {
        submit(asked);
    } else {
        const bool cancels = call->request.kind == CARPOOL_CANCEL_JOB;
        ticket_batcher_add(cancels ? &queue->cancels : &queue->looks, asked);
    }
}

void calls_open(struct job_queue *queue)
{
    ticket_batcher_open(&queue->submits, queue, POOL_WRITE, tickets_send_submits);
    ticket_batcher_open(&queue->looks, queue, POOL_READ, tickets_send_looks);
    ticket_batcher_open(&queue->cancels, queue, POOL_WRITE, tickets_send_cancels);
    list_init(&queue->unchecked);
    list_init(&queue->watches);
}

/* Every call has been answered, but those that timed out may have left work behind. */
void calls_close(struct job_queue *queue)
{
    script_cancel(&queue->submits.script);
    script_cancel(&queue->looks.script);
    script_cancel(&queue->cancels.script);
    if (queue->check != NULL) {
        task_wait(queue->check);
    }
}

static void wake(struct ticket_call *asked)
{
    asked->has_news = true;
    if (asked->is_between_looks) {
        jobs_set_timer(asked->queue->jobs, asked->timer, 0);
    }
}

void calls_wake_watches(struct job_queue *queue, struct carpool_text id)
{
    LIST_EACH (link, &queue->watches) {
        struct ticket_call *asked = CONTAINER_OF(link, struct ticket_call, watch_link);
        if (text_equal(asked->call->request.job, id)) {
            wake(asked);
        }
    }
}

void calls_wake_all_watches(struct job_queue *queue)
{
    LIST_EACH (link, &queue->watches) {
        wake(CONTAINER_OF(link, struct ticket_call, watch_link));
    }
}
