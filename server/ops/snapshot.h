/* Every number that the metrics show, copied at one moment. */
#pragma once

#include "proto/base/buffer.h"
#include "server/backend/pg/postgres.h"
#include "server/core/call/counters.h"
#include "server/ops/traces.h"

struct snapshot {
    struct pipeline_counters *pipelines;
    size_t pipeline_count;
    struct pool_counters pool;
    struct trace_counters traces;
    uint64_t log_dropped;
    uint64_t engine_cpu_us;
    uint64_t process_cpu_us;
    uint64_t resident_bytes;
};

/* Appends it as Prometheus text. */
void snapshot_put(const struct snapshot *snapshot, struct buffer *out);
