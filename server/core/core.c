#include "server/core/core.h"

#include <assert.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"

enum {
    /* Expiry visits every call, so it runs no more often than this. */
    EXPIRY_INTERVAL_US = 10 * 1000,
};

struct core *core_new(void)
{
    struct core *core = memory_new(1, sizeof *core);
    list_init(&core->active_lanes);
    list_init(&core->busy_caches);
    core->expiry_due_us = CORE_NEVER;
    core->delay_due_us = CORE_NEVER;
    return core;
}

void core_free(struct core *core)
{
    assert(core_is_idle(core));
    for (size_t i = 0; i < core->pipeline_count; i++) {
        pipeline_free(core->pipelines[i]);
    }
    free(core->pipelines);
    free(core->by_name);
    free(core);
}

static int compare_name(const void *wanted, const void *element)
{
    return text_compare(*(const struct carpool_text *)wanted,
                        (*(struct pipeline *const *)element)->name);
}

static int compare_pipelines(const void *a, const void *b)
{
    return compare_name(&(*(struct pipeline *const *)a)->name, b);
}

char *core_add_pipeline(struct core *core, const struct pipeline_settings *settings,
                        const struct schema *schema, struct handler *handler)
{
    char *error = NULL;
    struct pipeline *pipeline = pipeline_new(core, settings, schema, handler, &error);
    if (pipeline == NULL) {
        return error;
    }
    const size_t count = ++core->pipeline_count;
    core->pipelines = memory_resize(core->pipelines, count * sizeof(struct pipeline *));
    core->by_name = memory_resize(core->by_name, count * sizeof(struct pipeline *));
    core->pipelines[count - 1] = pipeline;
    core->by_name[count - 1] = pipeline;
    qsort(core->by_name, count, sizeof(struct pipeline *), compare_pipelines);
    return NULL;
}

void core_set_observer(struct core *core, struct observer *observer)
{
    core->observer = observer;
}

void core_set_time(struct core *core, int64_t now_us)
{
    core->now_us = now_us;
}

void core_set_access(struct core *core, struct access access)
{
    core->access = access;
}

const struct identity *core_identify(const struct core *core, const struct credential *credential)
{
    return access_identify(core->access, credential);
}

struct pipeline *core_find_pipeline(const struct core *core, struct carpool_text name)
{
    if (core->pipeline_count == 0) {
        return NULL;
    }
    struct pipeline **found = bsearch(&name, core->by_name, core->pipeline_count,
                                      sizeof(struct pipeline *), compare_name);
    return found != NULL ? *found : NULL;
}

void core_hand_back(struct core *core, struct call *call)
{
    call_answer(core, call);
}

void core_cancel(struct call *call)
{
    call->cancelled = true;
    if (call->lane != NULL) {
        struct core *core = call->lane->pipeline->core;
        core->expiry_due_us = core->now_us;
    }
}

static int64_t next_expiry_us(const struct core *core)
{
    const int64_t soonest_us = core->last_expiry_us + EXPIRY_INTERVAL_US;
    return core->expiry_due_us > soonest_us ? core->expiry_due_us : soonest_us;
}

static void expire(struct core *core)
{
    int64_t next_us = CORE_NEVER;
    for (size_t i = 0; i < core->pipeline_count; i++) {
        next_us = lane_expire(&core->pipelines[i]->reads, next_us);
        next_us = lane_expire(&core->pipelines[i]->writes, next_us);
    }
    core->expiry_due_us = next_us;
    core->last_expiry_us = core->now_us;
}

/* Gives each active lane one step. Those that take it go last, so that scarce slots go round. */
static bool step_lanes(struct core *core)
{
    struct list served;
    list_init(&served);
    bool stepped = false;
    core->delay_due_us = CORE_NEVER;
    LIST_EACH (link, &core->active_lanes) {
        admission_continue(CONTAINER_OF(link, struct lane, link));
    }
    struct list *previous = &core->active_lanes;
    while (previous->next != &core->active_lanes) {
        struct lane *lane = CONTAINER_OF(previous->next, struct lane, link);
        if (batcher_step(lane)) {
            stepped = true;
            list_remove(&lane->link);
            list_append(&served, &lane->link);
        } else if (!lane_has_work(lane)) {
            list_remove(&lane->link);
        } else {
            const int64_t due_us = queue_next_due_us(&lane->queue);
            core->delay_due_us = due_us < core->delay_due_us ? due_us : core->delay_due_us;
            previous = &lane->link;
        }
    }
    list_splice(&core->active_lanes, &served);
    return stepped;
}

void core_dispatch(struct core *core)
{
    if (core->now_us >= next_expiry_us(core)) {
        expire(core);
    }
    do {
        cache_dispatch(core);
    } while (step_lanes(core) || !list_is_empty(&core->busy_caches));
}

int64_t core_next_due_us(const struct core *core)
{
    const int64_t expiry_us = core->unanswered_calls > 0 ? next_expiry_us(core) : CORE_NEVER;
    return expiry_us < core->delay_due_us ? expiry_us : core->delay_due_us;
}

void core_stop(struct core *core)
{
    core->stopping = true;
    for (size_t i = 0; i < core->pipeline_count; i++) {
        struct queue *queue = &core->pipelines[i]->writes.queue;
        queue->has_delays = false;
        queue_reschedule(queue);
    }
}

bool core_is_idle(const struct core *core)
{
    return core->unanswered_calls == 0 && core->batches_in_flight == 0;
}

size_t core_pipeline_count(const struct core *core)
{
    return core->pipeline_count;
}

bool core_shows(const struct core *core, const struct identity *identity, size_t pipeline)
{
    const struct pipeline *shown = core->pipelines[pipeline];
    return !shown->settings->is_hidden && identity_may(identity, RIGHT_EITHER, shown->name);
}

const struct pipeline_counters *core_counters(const struct core *core, size_t pipeline)
{
    struct pipeline *counted = core->pipelines[pipeline];
    if (counted->cache != NULL) {
        cache_count(counted->cache);
    }
    if (counted->handler->desk != NULL) {
        const enum direction direction =
            counted->schema->readable ? DIRECTION_READ : DIRECTION_WRITE;
        counted->counters.lanes[direction].queued_jobs = counted->handler->desk->queued_jobs;
    }
    return &counted->counters;
}
