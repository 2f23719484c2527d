/* Core's state, and the steps of an item's way through it. Private to core.
 *
 *   routing.c    call -> its caller's rights -> its pipeline
 *   admission.c  waiting call -> checked item -> [cache, identify lane] -> queue, or behind its key
 *   batcher.c    queued -> batch, with its followers -> handler
 *   verdict.c    handler -> answered, or split, retried or set aside
 *   answer.c     the one way out for items and calls
 */
#pragma once

#include "server/core/batch/handler.h"
#include "server/core/batch/pace.h"
#include "server/core/batch/queue.h"
#include "server/core/core.h"

/* The batches of one kind of one pipeline. */
struct lane {
    struct pipeline *pipeline;
    enum batch_kind kind;
    struct lane_counters *counters;
    struct list link; /* among core's active lanes, while it may have something to start */

    struct list waiting_calls; /* in arrival order; the first may be partly admitted */
    struct list admitted_calls;
    size_t call_bytes; /* of both lists */
    size_t admitted_items;
    size_t admitted_bytes;
    struct pace pace;

    struct queue queue;
    struct list retries; /* batches; they go before the queue */
    struct list aside;   /* items; they take turns to wait for their lock */
    size_t aside_count;
    bool aside_in_flight;
    uint32_t in_flight;
    uint32_t most_in_flight;

    uint32_t size_limit;        /* `batch_size`, or less while batches keep failing */
    size_t answer_bytes;        /* for each item of the last batch */
    int64_t impatient_until_us; /* a locked row was just met, and more are likely */
    int64_t no_waves_until_us;
};

struct pipeline {
    struct core *core;
    const struct pipeline_settings *settings;
    struct carpool_text name;
    struct handler *handler;

    const struct schema *schema;
    uint32_t generation;     /* counts schemas */
    uint32_t key_generation; /* the first whose keys match the present one's */
    struct cell *scratch;    /* for bind_item */
    uint64_t checks_started; /* BATCH_VERIFY; one at a time */
    uint64_t checks_finished;
    bool check_wanted;

    struct cache *cache;      /* or NULL */
    struct buffer dependents; /* struct dependent */

    struct partitioning partitioning;
    struct key_index holders;
    struct lane reads;
    struct lane writes;
    struct lane identify;
    struct pipeline_counters counters;
};

struct core {
    struct pipeline **pipelines; /* as configured */
    struct pipeline **by_name;   /* sorted */
    size_t pipeline_count;
    struct pipeline *last_routed; /* or NULL; calls come in runs */
    struct access access;
    struct observer *observer;
    struct list active_lanes; /* the one that has waited longest for a slot comes first */
    struct list busy_caches;
    size_t unanswered_calls;
    size_t batches_in_flight;
    int64_t now_us;
    int64_t expiry_due_us; /* no call is over before this */
    int64_t last_expiry_us;
    int64_t delay_due_us;
    bool stopping;
};

static inline struct call *call_of(struct list *link)
{
    return CONTAINER_OF(link, struct call, link);
}

/* core.c */

struct pipeline *core_find_pipeline(const struct core *core, struct carpool_text name);

/* pipeline.c */

/* On failure returns NULL and sets `*error`. */
struct pipeline *pipeline_new(struct core *core, const struct pipeline_settings *settings,
                              const struct schema *schema, struct handler *handler, char **error);
void pipeline_free(struct pipeline *pipeline);

/* Has the next dispatch look at the lane. */
void lane_activate(struct lane *lane);
void lane_enqueue(struct lane *lane, struct item *item);
bool lane_has_work(const struct lane *lane);

/* admission.c */

void admission_submit(struct pipeline *pipeline, struct call *call);

bool admission_has_room(const struct lane *lane);

/* Admits from the waiting calls for as long as there is room. */
void admission_continue(struct lane *lane);

/* Queues a write whose `key_hash` is known, or lines it up behind its key. */
void admission_queue_write(struct pipeline *pipeline, struct item *item);

/* Queues a write that has its key to itself, unless the order of its list holds it back. */
void admission_queue_holder(struct lane *lane, struct item *item);

/* With `keeps_list_order`: queues the call's next writes, up to the first that has to wait. */
void admission_queue_list(struct call *call);

/* Checks an admitted item again if the schema has changed. False: it has been answered. */
bool admission_refresh(struct pipeline *pipeline, struct item *item);

/* batcher.c */

/* Starts at most one batch. True if the lane got any further. */
bool batcher_step(struct lane *lane);

void batch_free(struct batch *batch);

/* Gives an item of the batch the next entry. */
struct entry *batch_seat(struct batch *batch, struct item *item);

/* Adds an item that gets its answer from the entry at `position`. */
void batch_share_seat(struct batch *batch, struct item *item, uint32_t position);

/* verdict.c */

/* Moves on from a batch that has no items left: to its suspects, if it has any. */
void batch_retire(struct batch *batch);

/* answer.c */

/* The only way an item ends. Its call may be gone afterwards. */
void item_answer(struct item *item, enum carpool_status status);
void item_fail(struct item *item, const struct carpool_outcome *outcome);
void item_expire(struct item *item);

/* Keeps a call alive while going through its items. */
void call_hold(struct call *call);
void call_release(struct call *call);

/* Hands a call with no unanswered item back to its door. */
void call_answer(struct core *core, struct call *call);

[[gnu::format(printf, 4, 5)]] void call_refuse(struct core *core, struct call *call,
                                               enum carpool_status status, const char *format, ...);

/* Answers the waiting items of calls that are over. Returns the sooner of `next_us` and the lane's
 * next deadline. */
int64_t lane_expire(struct lane *lane, int64_t next_us);

/* describe.c and delay.c: calls that core answers at once. */

void describe_answer(struct core *core, struct call *call, struct pipeline *const *pipelines,
                     size_t count);
void delay_answer(struct pipeline *pipeline, struct call *call);
