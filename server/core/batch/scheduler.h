/* What all pipelines share: the time, and whose turn it is to start a batch. Private to core. */
#pragma once

#include "server/core/batch/handler.h"

/* Where caches come into a call's way. */
struct cache_hooks {
    /* An admitted read of a pipeline with a cache. Answers it or queues it, now or later. */
    void (*take_read)(struct pipeline *pipeline, struct item *item);
    /* A read batch of such a pipeline, whose items have their rows. */
    void (*fill)(struct pipeline *pipeline, const struct batch *batch);
    /* A write of a pipeline with dependents has its status, and is about to be answered. */
    void (*note_write)(struct pipeline *pipeline, struct item *item);
    /* Of any pipeline. */
    void (*note_schema)(struct pipeline *pipeline);
    /* Does the work of the busy caches. */
    void (*dispatch)(struct scheduler *scheduler);
};

struct scheduler {
    struct pipeline **pipelines; /* as configured */
    size_t pipeline_count;
    struct observer *observer;             /* or NULL */
    const struct cache_hooks *cache_hooks; /* NULL while there is no cache */
    struct list busy_caches;
    struct list active_lanes; /* the one that has waited longest for a slot comes first */
    size_t unanswered_calls;
    size_t batches_in_flight;
    int64_t now_us;
    int64_t expiry_due_us; /* no call is over before this */
    int64_t last_expiry_us;
    int64_t delay_due_us;
};

void scheduler_init(struct scheduler *scheduler);

/* These do the work of core_dispatch and core_next_due_us. */
void scheduler_dispatch(struct scheduler *scheduler);
int64_t scheduler_next_due_us(const struct scheduler *scheduler);
