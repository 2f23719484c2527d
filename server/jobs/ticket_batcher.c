#include "server/jobs/queue.h"

void ticket_call_fail(struct ticket_call *asked, struct carpool_outcome failure)
{
    asked->has_result = true;
    asked->state = TICKET_UNKNOWN;
    service_set_failure(asked->call, failure);
}

static void put_batch_back(struct ticket_batcher *batcher)
{
    while (batcher->count > 0) {
        list_append(batcher->waiting.next, &batcher->calls[--batcher->count]->link);
    }
}

static void take_batch(struct ticket_batcher *batcher)
{
    const int64_t now_us = engine_now_us(batcher->queue->jobs->engine);
    size_t size_bytes = 0;
    put_batch_back(batcher);
    while (!list_is_empty(&batcher->waiting) && batcher->count < batcher->limit &&
           size_bytes < MOST_BATCH_BYTES) {
        struct ticket_call *asked = ticket_call_of(batcher->waiting.next);
        list_remove(&asked->link);
        if (call_is_over(asked->call, now_us)) {
            ticket_call_fail(asked, outcome_of(CARPOOL_TIMEOUT, ""));
            calls_go_on(asked, batcher);
            continue;
        }
        asked->has_result = false;
        asked->repeats_look = false;
        batcher->calls[batcher->count++] = asked;
        size_bytes += asked->call->size_bytes;
    }
}

/* The batch is made only now that there is a connection, and afresh for each attempt. */
static void send_batch(struct script *script)
{
    struct ticket_batcher *batcher = CONTAINER_OF(script, struct ticket_batcher, script);
    take_batch(batcher);
    if (batcher->count > 0) {
        batcher->send(batcher);
    } else {
        script_skip(script, VERDICT_DONE, outcome_of(CARPOOL_OK, ""));
    }
}

static void start_if_due(struct ticket_batcher *batcher)
{
    if (!list_is_empty(&batcher->waiting) && !script_is_running(&batcher->script)) {
        script_start(&batcher->script, CORE_NEVER);
    }
}

static void answer_batch(struct ticket_batcher *batcher, struct carpool_outcome outcome)
{
    const bool has_failed = outcome.status != CARPOOL_OK;
    for (uint32_t i = 0; i < batcher->count; i++) {
        struct ticket_call *asked = batcher->calls[i];
        if (has_failed || !asked->has_result) {
            ticket_call_fail(asked, has_failed ? outcome
                                               : outcome_of(CARPOOL_NOT_FOUND, "no such ticket"));
        }
        calls_go_on(asked, batcher);
    }
    batcher->count = 0;
}

static void on_done(struct script *script, enum verdict verdict, struct carpool_outcome outcome)
{
    struct ticket_batcher *batcher = CONTAINER_OF(script, struct ticket_batcher, script);
    if (verdict == VERDICT_FAULT && batcher->count > 1) {
        batcher->limit = batcher->count / 2;
        put_batch_back(batcher);
    } else {
        if (verdict == VERDICT_REFUSED && batcher->count == 0) {
            take_batch(batcher); /* the database is down, so it never had one */
        }
        /* Only the check of a submit's input has a subject, which is its field's number plus 1. */
        if (verdict == VERDICT_FAULT && script->error_subject > 0) {
            outcome.field = batcher->queue->inputs->fields[script->error_subject - 1].name;
            outcome.status = outcome.status == CARPOOL_INTERNAL ? CARPOOL_INVALID : outcome.status;
        }
        answer_batch(batcher, outcome);
        batcher->limit =
            batcher->limit < MOST_BATCH_CALLS / 2 ? batcher->limit * 2 : MOST_BATCH_CALLS;
    }
    start_if_due(batcher);
}

void ticket_batcher_add(struct ticket_batcher *batcher, struct ticket_call *asked)
{
    list_append(&batcher->waiting, &asked->link);
    start_if_due(batcher);
}

void ticket_batcher_open(struct ticket_batcher *batcher, struct job_queue *queue, enum pool_use use,
                         void (*send)(struct ticket_batcher *batcher))
{
    batcher->script = (struct script){
        .pool = queue->jobs->pool,
        .use = use,
        .timeout_us = SERVICE_TIMEOUT_US,
        .send = send_batch,
        .done = on_done,
    };
    batcher->queue = queue;
    batcher->send = send;
    batcher->limit = MOST_BATCH_CALLS;
    list_init(&batcher->waiting);
}
