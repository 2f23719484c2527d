#include "server/core/core.h"

#include <assert.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"
#include "server/core/state.h"

struct core *core_new(void)
{
    struct core *core = memory_new(1, sizeof *core);
    scheduler_init(&core->scheduler);
    return core;
}

static bool has_calls_or_batches(const struct core *core)
{
    return core->scheduler.unanswered_calls > 0 || core->scheduler.batches_in_flight > 0;
}

void core_free(struct core *core)
{
    assert(!has_calls_or_batches(core));
    for (size_t i = 0; i < core->scheduler.pipeline_count; i++) {
        struct pipeline *pipeline = core->scheduler.pipelines[i];
        if (pipeline->cache != NULL) {
            cache_free(pipeline->cache);
        }
        pipeline_free(pipeline);
    }
    free(core->scheduler.pipelines);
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
    struct pipeline *pipeline = pipeline_new(&core->scheduler, settings, schema, handler, &error);
    if (pipeline == NULL) {
        return error;
    }
    const size_t count = ++core->scheduler.pipeline_count;
    core->scheduler.pipelines =
        memory_resize(core->scheduler.pipelines, count * sizeof(struct pipeline *));
    core->by_name = memory_resize(core->by_name, count * sizeof(struct pipeline *));
    core->scheduler.pipelines[count - 1] = pipeline;
    core->by_name[count - 1] = pipeline;
    qsort(core->by_name, count, sizeof(struct pipeline *), compare_pipelines);
    return NULL;
}

struct cache *core_add_cache(struct core *core, const char *pipeline,
                             const struct cache_settings *settings)
{
    return cache_new(core_find_pipeline(core, text_of(pipeline)), settings);
}

void core_set_ledger(struct core *core, struct call_service *service)
{
    core->ledger = service;
}

struct lane_counters *core_set_jobs(struct core *core, const char *pipeline,
                                    struct call_service *service, uint32_t capacity)
{
    struct pipeline *found = core_find_pipeline(core, text_of(pipeline));
    found->jobs = service;
    found->job_capacity = capacity;
    return &found->counters.lanes[found->schema->readable ? DIRECTION_READ : DIRECTION_WRITE];
}

void core_set_observer(struct core *core, struct observer *observer)
{
    core->scheduler.observer = observer;
}

void core_set_time(struct core *core, int64_t now_us)
{
    core->scheduler.now_us = now_us;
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
    if (core->scheduler.pipeline_count == 0) {
        return NULL;
    }
    struct pipeline **found = bsearch(&name, core->by_name, core->scheduler.pipeline_count,
                                      sizeof(struct pipeline *), compare_name);
    return found != NULL ? *found : NULL;
}

void core_cancel(struct call *call)
{
    call->cancelled = true;
    if (call->lane != NULL) {
        call->scheduler->expiry_due_us = call->scheduler->now_us;
    }
}

void core_dispatch(struct core *core)
{
    scheduler_dispatch(&core->scheduler);
}

int64_t core_next_due_us(const struct core *core)
{
    return scheduler_next_due_us(&core->scheduler);
}

void core_stop(struct core *core)
{
    core->stopping = true;
    for (size_t i = 0; i < core->scheduler.pipeline_count; i++) {
        struct pipeline *pipeline = core->scheduler.pipelines[i];
        pipeline->writes.queue.has_delays = false;
        queue_reschedule(&pipeline->writes.queue);
        if (pipeline->jobs != NULL) {
            pipeline->jobs->stop(pipeline->jobs);
        }
    }
}

bool core_is_idle(const struct core *core)
{
    bool is_idle = !has_calls_or_batches(core);
    for (size_t i = 0; core->stopping && is_idle && i < core->scheduler.pipeline_count; i++) {
        const struct call_service *jobs = core->scheduler.pipelines[i]->jobs;
        is_idle = jobs == NULL || jobs->is_done(jobs);
    }
    return is_idle;
}

size_t core_pipeline_count(const struct core *core)
{
    return core->scheduler.pipeline_count;
}

bool core_shows(const struct core *core, const struct identity *identity, size_t pipeline)
{
    return identity_may(identity, RIGHT_EITHER, core->scheduler.pipelines[pipeline]->name);
}

const struct pipeline_counters *core_counters(const struct core *core, size_t pipeline)
{
    struct pipeline *counted = core->scheduler.pipelines[pipeline];
    if (counted->cache != NULL) {
        cache_count(counted->cache);
    }
    return &counted->counters;
}
