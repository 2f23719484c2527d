/* A pipeline and its lanes, and the steps of a call's way through them. Private to core.
 *
 *   admission.c  a waiting call -> checked items -> [the cache, the identify lane] -> units
 *   order.c      a write -> the line for its key -> the queue
 *   batcher.c    the queue -> a batch, with its followers -> the handler
 *   verdict.c    the handler -> answered, or split, retried or set aside
 *   answer.c     the one way out for units, items and calls
 */
#pragma once

#include "server/core/batch/handler.h"
#include "server/core/batch/queue.h"
#include "server/core/batch/scheduler.h"
#include "server/core/batch/tuning.h"
#include "server/core/call/counters.h"
#include "server/core/call/key_index.h"

/* The batches of one kind of one pipeline. */
struct lane {
    struct pipeline *pipeline;
    enum batch_kind kind;
    struct lane_counters *counters;
    struct list link; /* among the active lanes, while it may have something to start */
    struct tuning tuning;

    struct list waiting_calls; /* in arrival order; the first may be partly admitted */
    struct list admitted_calls;
    size_t call_bytes; /* of both lists */
    size_t admitted_items;
    size_t admitted_bytes;

    /* unit_move keeps these. */
    struct queue queue;
    struct list aside;
    size_t aside_count;

    /* batch_move keeps these. */
    struct list retries;
    uint32_t in_flight;
    uint32_t asides_in_flight;
};

struct pipeline {
    struct scheduler *scheduler;
    const struct pipeline_settings *settings;
    struct carpool_text name;
    struct handler *handler;
    struct call_service *jobs; /* NULL unless it runs jobs; then its lanes take no calls */
    uint32_t job_capacity;     /* how many may be queued */

    const struct schema *schema;
    uint32_t generation;     /* counts schemas */
    uint32_t key_generation; /* the first whose keys match the present one's */
    struct cell *scratch;    /* for bind_item */
    uint64_t checks_started; /* BATCH_VERIFY; one at a time */
    uint64_t checks_finished;
    bool check_wanted;

    /* The caches' own. */
    struct cache *cache;      /* or NULL */
    struct buffer dependents; /* the caches that its writes make stale */

    struct partitioning partitioning;
    struct key_index first_writes; /* of each key's line */
    struct lane reads;
    struct lane writes;
    struct lane identify; /* writes whose keys only the handler can hash */
    struct pipeline_counters counters;
};

static inline struct call *call_of(struct list *link)
{
    return CONTAINER_OF(link, struct call, link);
}

static inline int64_t lane_now_us(const struct lane *lane)
{
    return lane->pipeline->scheduler->now_us;
}

/* pipeline.c */

/* On failure returns NULL and sets `*error`. */
struct pipeline *pipeline_new(struct scheduler *scheduler, const struct pipeline_settings *settings,
                              const struct schema *schema, struct handler *handler, char **error);
void pipeline_free(struct pipeline *pipeline);

/* Has the next dispatch look at the lane. */
void lane_activate(struct lane *lane);
bool lane_has_work(const struct lane *lane);

/* admission.c */

void admission_submit(struct pipeline *pipeline, struct call *call);

bool admission_has_room(const struct lane *lane);

/* Admits from the waiting calls for as long as there is room. */
void admission_continue(struct lane *lane);

/* For an admitted read that no cache has answered. */
void admission_queue_read(struct item *item);

/* Checks a unit again if the schema has changed. False: it has been answered. */
bool admission_refresh(struct unit *unit);

/* batcher.c */

/* Starts at most one batch. True if the lane got any further. */
bool batcher_step(struct lane *lane);

/* answer.c. The call may be gone after any of these. */

/* For an item in no unit. */
void item_answer(struct item *item, enum carpool_status status);

/* Answers each item with the status that it has been given. */
void unit_answer(struct unit *unit);
void unit_fail(struct unit *unit, const struct carpool_outcome *outcome);
void unit_expire(struct unit *unit);

/* Keeps a call alive while going through its items. */
void call_hold(struct call *call);
void call_release(struct call *call);

/* Hands a call with no unanswered item back to its door. */
void call_answer(struct call *call);

[[gnu::format(printf, 3, 4)]] void call_refuse(struct call *call, enum carpool_status status,
                                               const char *format, ...);

/* Answers what has not been sent of the calls that are over. Returns the sooner of `next_us` and
 * the lane's next deadline. */
int64_t lane_expire(struct lane *lane, int64_t next_us);
