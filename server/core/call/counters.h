/* What core counts for each pipeline. Plain numbers, written by the engine thread alone. */
#pragma once

#include "server/core/call/call.h"

enum direction {
    DIRECTION_READ,
    DIRECTION_WRITE,
    DIRECTION_COUNT,
};

enum {
    HISTOGRAM_BUCKETS = 28,
};

/* Bucket i counts the values above 2^(i-1) and at most 2^i. The last takes all larger ones too. */
struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t sum;
};

struct lane_counters {
    uint64_t items[DOOR_COUNT][CARPOOL_STATUS_COUNT]; /* answered */
    uint64_t job_runs[CARPOOL_STATUS_COUNT];          /* ended; these come by no door */
    uint64_t queued;            /* now: admitted or waiting to be, and not yet answered */
    uint64_t queued_jobs;       /* now: waiting in the database, for all replicas */
    uint64_t batches_in_flight; /* now */
    uint64_t splits;
    uint64_t retries;
    uint64_t set_aside; /* times that an item was set aside for a locked row */
    struct histogram batch_size;
    struct histogram queue_wait_us; /* for each item, from arrival to each batch that carries it */
    struct histogram database_us;   /* for each batch */
};

struct cache_counters {
    bool is_on;
    uint64_t live; /* now: 0 or 1 */
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;   /* entries dropped, for whatever reason */
    uint64_t entries;     /* now */
    uint64_t bytes;       /* now */
    uint64_t feed_lag_us; /* as last measured; while it is not trusted, since it last was current */
};

struct pipeline_counters {
    const char *name;
    struct lane_counters lanes[DIRECTION_COUNT];
    struct cache_counters cache;
};

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    const int bucket = value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
    histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1]++;
    histogram->sum += value;
}
