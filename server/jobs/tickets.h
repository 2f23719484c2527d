/* Callers' job calls on their way to the database. Each operation has a batcher, which has one
 * statement in flight for all the calls that have gathered. So submits keep their order. */
#pragma once

#include "server/backend/pg/connection/script.h"
#include "server/core/service.h"

enum {
    MOST_BATCH_CALLS = 1024,
    MOST_BATCH_BYTES = 16 << 20,
};

struct job_queue;

enum ticket_state {
    TICKET_UNKNOWN,  /* the call's result is a failure, or is yet to come */
    TICKET_PENDING,  /* queued or running */
    TICKET_FINISHED, /* done or failed; only a look brings its result or error */
    TICKET_CANCELLED,
    TICKET_ABANDONED,
};

/* A caller's call, until it is answered. It lives in that call's memory. */
struct ticket_call {
    struct call *call;
    struct job_queue *queue;
    struct list link; /* among those that wait for a batch or a check */

    /* What its last batch found. */
    bool has_result;
    bool repeats_look; /* it shares the result of the call before it */
    enum ticket_state state;
    int64_t position; /* -1 unless it is queued */

    /* calls.c's own. */
    struct event *timer;   /* for its deadline, or a watch's next look */
    uint32_t check_number; /* its place in the plug-in's check, from 1; or 0 */
    struct list watch_link;
    bool is_between_looks;
    bool has_news; /* that the look in flight may have missed */
};

struct ticket_batcher {
    struct script script;
    struct job_queue *queue;
    void (*send)(struct ticket_batcher *batcher);
    struct list waiting;
    struct ticket_call *calls[MOST_BATCH_CALLS]; /* the batch */
    uint32_t count;
    uint32_t limit; /* of `count`; it is halved to find the call that makes a batch fail */
};

static inline struct ticket_call *ticket_call_of(struct list *link)
{
    return CONTAINER_OF(link, struct ticket_call, link);
}

/* ticket_batcher.c */

void ticket_batcher_open(struct ticket_batcher *batcher, struct job_queue *queue, enum pool_use use,
                         void (*send)(struct ticket_batcher *batcher));

/* calls_go_on follows, unless the call is unlinked while it still waits. */
void ticket_batcher_add(struct ticket_batcher *batcher, struct ticket_call *asked);

void ticket_call_fail(struct ticket_call *asked, struct carpool_outcome failure);

/* tickets.c: the `send` of each operation. */
void tickets_send_submits(struct ticket_batcher *batcher);
void tickets_send_looks(struct ticket_batcher *batcher);
void tickets_send_cancels(struct ticket_batcher *batcher);

/* calls.c: the call has a result from `batcher`. Answers it, or has it look again. */
void calls_go_on(struct ticket_call *asked, const struct ticket_batcher *batcher);
