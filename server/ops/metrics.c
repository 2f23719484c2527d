#include "server/ops/metrics.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/base/file.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/handover.h"
#include "server/log/log.h"
#include "server/ops/snapshot.h"

enum {
    STATM_BYTES = 256,
};

struct visit {
    const struct metrics *metrics;
    const struct credential *credential;
    bool is_identified;
    struct snapshot snapshot;
};

static void copy_from_engine(void *argument)
{
    struct visit *visit = argument;
    struct snapshot *snapshot = &visit->snapshot;
    const struct core *core = visit->metrics->core;
    const struct identity *identity = core_identify(core, visit->credential);
    visit->is_identified = identity != NULL;
    if (identity == NULL) {
        return;
    }
    snapshot->pipelines = memory_new(core_pipeline_count(core), sizeof *snapshot->pipelines);
    for (size_t i = 0; i < core_pipeline_count(core); i++) {
        if (core_shows(core, identity, i)) {
            snapshot->pipelines[snapshot->pipeline_count++] = *core_counters(core, i);
        }
    }
    snapshot->pool = postgres_counters(visit->metrics->postgres);
    snapshot->engine_cpu_us = (uint64_t)clock_us(CLOCK_THREAD_CPUTIME_ID);
}

/* The file's second number is the resident pages. */
static uint64_t resident_bytes(void)
{
    size_t size = 0;
    char *numbers = file_read("/proc/self/statm", STATM_BYTES, &size);
    const char *second = numbers != NULL ? strchr(numbers, ' ') : NULL;
    const uint64_t pages = second != NULL ? strtoull(second, NULL, 10) : 0;
    free(numbers);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

enum metrics_result metrics_show(const struct metrics *metrics, struct handover *handover,
                                 const struct credential *credential, struct buffer *out)
{
    struct visit visit = {.metrics = metrics, .credential = credential};
    if (!handover_visit(handover, copy_from_engine, &visit)) {
        return METRICS_STOPPED;
    }
    if (!visit.is_identified) {
        return METRICS_NO_IDENTITY;
    }
    struct snapshot *snapshot = &visit.snapshot;
    if (metrics->traces != NULL) {
        snapshot->traces = traces_counters(metrics->traces);
    }
    snapshot->log_dropped = log_dropped_count();
    snapshot->process_cpu_us = (uint64_t)clock_us(CLOCK_PROCESS_CPUTIME_ID);
    snapshot->resident_bytes = resident_bytes();
    snapshot_put(snapshot, out);
    free(snapshot->pipelines);
    return METRICS_SHOWN;
}
