#include "server/core/batch/scheduler.h"

#include "server/core/batch/pipeline.h"

enum {
    /* Expiry visits every call, so it runs no more often than this. */
    EXPIRY_INTERVAL_US = 10 * 1000,
};

void scheduler_init(struct scheduler *scheduler)
{
    *scheduler = (struct scheduler){.expiry_due_us = CORE_NEVER, .delay_due_us = CORE_NEVER};
    list_init(&scheduler->active_lanes);
    list_init(&scheduler->busy_caches);
}

static int64_t next_expiry_us(const struct scheduler *scheduler)
{
    const int64_t soonest_us = scheduler->last_expiry_us + EXPIRY_INTERVAL_US;
    return scheduler->expiry_due_us > soonest_us ? scheduler->expiry_due_us : soonest_us;
}

static void expire(struct scheduler *scheduler)
{
    int64_t next_us = CORE_NEVER;
    for (size_t i = 0; i < scheduler->pipeline_count; i++) {
        next_us = lane_expire(&scheduler->pipelines[i]->reads, next_us);
        next_us = lane_expire(&scheduler->pipelines[i]->writes, next_us);
    }
    scheduler->expiry_due_us = next_us;
    scheduler->last_expiry_us = scheduler->now_us;
}

/* Gives each active lane one step. Those that take it go last, so that scarce slots go round. */
static bool step_lanes(struct scheduler *scheduler)
{
    struct list served;
    list_init(&served);
    bool stepped = false;
    scheduler->delay_due_us = CORE_NEVER;
    LIST_EACH (link, &scheduler->active_lanes) {
        admission_continue(CONTAINER_OF(link, struct lane, link));
    }
    struct list *previous = &scheduler->active_lanes;
    while (previous->next != &scheduler->active_lanes) {
        struct lane *lane = CONTAINER_OF(previous->next, struct lane, link);
        if (batcher_step(lane)) {
            stepped = true;
            list_remove(&lane->link);
            list_append(&served, &lane->link);
        } else if (!lane_has_work(lane)) {
            list_remove(&lane->link);
        } else {
            const int64_t due_us = queue_next_due_us(&lane->queue);
            scheduler->delay_due_us =
                due_us < scheduler->delay_due_us ? due_us : scheduler->delay_due_us;
            previous = &lane->link;
        }
    }
    list_splice(&scheduler->active_lanes, &served);
    return stepped;
}

void scheduler_dispatch(struct scheduler *scheduler)
{
    if (scheduler->now_us >= next_expiry_us(scheduler)) {
        expire(scheduler);
    }
    do {
        if (!list_is_empty(&scheduler->busy_caches)) {
            scheduler->cache_hooks->dispatch(scheduler);
        }
    } while (step_lanes(scheduler) || !list_is_empty(&scheduler->busy_caches));
}

int64_t scheduler_next_due_us(const struct scheduler *scheduler)
{
    const int64_t expiry_us =
        scheduler->unanswered_calls > 0 ? next_expiry_us(scheduler) : CORE_NEVER;
    return expiry_us < scheduler->delay_due_us ? expiry_us : scheduler->delay_due_us;
}
