#include "server/ops/snapshot.h"

#include <inttypes.h>

#include "proto/base/text.h"
#include "server/ops/door_label.h"

struct metric;

/* Appends the samples of one metric from its `value`. `labels` are those of its lane, or "". */
typedef void put_samples(struct buffer *out, const struct metric *metric, const char *labels,
                         const void *value);

/* How a kind of number is shown. */
struct metric_shape {
    const char *type;
    put_samples *put;
    bool in_seconds; /* it is counted in microseconds */
    int first_bucket;
    int last_bucket;
};

enum scope {
    SCOPE_SERVER,
    SCOPE_LANE,
    SCOPE_CACHE,
};

struct metric {
    const char *name;
    const struct metric_shape *shape;
    enum scope scope;
    size_t offset; /* in the struct of its scope */
    const char *help;
};

static const char *const direction_labels[DIRECTION_COUNT] = {"read", "write"};

static void put_number(struct buffer *out, const struct metric *metric, uint64_t number)
{
    if (metric->shape->in_seconds) {
        buffer_printf(out, "%" PRIu64 ".%06" PRIu64, number / 1000000, number % 1000000);
    } else {
        buffer_printf(out, "%" PRIu64, number);
    }
}

static void put_plain(struct buffer *out, const struct metric *metric, const char *labels,
                      const void *value)
{
    buffer_printf(out, labels[0] != '\0' ? "%s{%s} " : "%s%s ", metric->name, labels);
    put_number(out, metric, *(const uint64_t *)value);
    buffer_append_string(out, "\n");
}

static void put_item_count(struct buffer *out, const struct metric *metric, const char *labels,
                           const char *door, enum carpool_status status, uint64_t count)
{
    buffer_printf(out, "%s{%s,door=\"%s\",status=\"%s\"} %" PRIu64 "\n", metric->name, labels, door,
                  carpool_status_name(status), count);
}

/* Most statuses never occur, so all but OK appear only once they have. */
static void put_items(struct buffer *out, const struct metric *metric, const char *labels,
                      const void *value)
{
    const struct lane_counters *lane = CONTAINER_OF(value, struct lane_counters, items);
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        for (enum door_kind door = 0; door < DOOR_COUNT; door++) {
            if (status == CARPOOL_OK || lane->items[door][status] > 0) {
                put_item_count(out, metric, labels, door_label(door), status,
                               lane->items[door][status]);
            }
        }
        if (lane->job_runs[status] > 0) {
            put_item_count(out, metric, labels, "jobs", status, lane->job_runs[status]);
        }
    }
}

static void put_histogram(struct buffer *out, const struct metric *metric, const char *labels,
                          const void *value)
{
    const struct histogram *histogram = value;
    const char *name = metric->name;
    uint64_t count = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += histogram->buckets[i];
        if (i >= metric->shape->first_bucket && i <= metric->shape->last_bucket) {
            buffer_printf(out, "%s_bucket{%s,le=\"", name, labels);
            put_number(out, metric, UINT64_C(1) << i);
            buffer_printf(out, "\"} %" PRIu64 "\n", count);
        }
    }
    buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, count);
    buffer_printf(out, "%s_sum{%s} ", name, labels);
    put_number(out, metric, histogram->sum);
    buffer_printf(out, "\n%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

static void put_depth(struct buffer *out, const struct metric *metric, const char *labels,
                      const void *value)
{
    const struct lane_counters *lane = CONTAINER_OF(value, struct lane_counters, queued);
    put_plain(out, metric, labels, &(uint64_t){lane->queued + lane->queued_jobs});
}

static void put_version(struct buffer *out, const struct metric *metric,
                        [[maybe_unused]] const char *labels, [[maybe_unused]] const void *value)
{
    buffer_printf(out, "%s{version=\"%s\"} 1\n", metric->name, CARPOOL_VERSION);
}

static const struct metric_shape gauge = {.type = "gauge", .put = put_plain};
static const struct metric_shape depth = {.type = "gauge", .put = put_depth};
static const struct metric_shape counter = {.type = "counter", .put = put_plain};
static const struct metric_shape seconds = {
    .type = "counter", .put = put_plain, .in_seconds = true};
static const struct metric_shape lag = {.type = "gauge", .put = put_plain, .in_seconds = true};
static const struct metric_shape by_status = {.type = "counter", .put = put_items};
static const struct metric_shape version = {.type = "gauge", .put = put_version};
static const struct metric_shape sizes = {
    .type = "histogram", .put = put_histogram, .last_bucket = 14};
static const struct metric_shape durations = {
    .type = "histogram",
    .put = put_histogram,
    .in_seconds = true,
    .first_bucket = 4, /* 16 µs */
    .last_bucket = 25, /* 34 s */
};

#define LANE(member) SCOPE_LANE, offsetof(struct lane_counters, member)
#define CACHE(member) SCOPE_CACHE, offsetof(struct cache_counters, member)
#define SERVER(member) SCOPE_SERVER, offsetof(struct snapshot, member)

static const struct metric table[] = {
    {"carpool_items_total", &by_status, LANE(items), "Items answered."},
    {"carpool_queue_depth", &depth, LANE(queued), "Items that have arrived and are not answered."},
    {"carpool_batches_in_flight", &gauge, LANE(batches_in_flight), "Batches sent and not ended."},
    {"carpool_batch_size", &sizes, LANE(batch_size), "Items in a batch."},
    {"carpool_queue_wait_seconds", &durations, LANE(queue_wait_us),
     "Time from an item's arrival to each batch that carries it."},
    {"carpool_database_seconds", &durations, LANE(database_us),
     "Time from sending a batch to its result."},
    {"carpool_splits_total", &counter, LANE(splits), "Batches split to find the row at fault."},
    {"carpool_retries_total", &counter, LANE(retries), "Batches run again."},
    {"carpool_rows_set_aside_total", &counter, LANE(set_aside),
     "Times that an item was set aside because its row was locked."},
    {"carpool_cache_live", &gauge, CACHE(live), "1 while reads use the cache."},
    {"carpool_cache_hits_total", &counter, CACHE(hits), "Reads that the cache answered."},
    {"carpool_cache_misses_total", &counter, CACHE(misses), "Reads that it passed on."},
    {"carpool_cache_evictions_total", &counter, CACHE(evictions), "Entries dropped."},
    {"carpool_cache_entries", &gauge, CACHE(entries), "Entries in memory."},
    {"carpool_cache_bytes", &gauge, CACHE(bytes), "Memory that the cache holds."},
    {"carpool_cache_feed_lag_seconds", &lag, CACHE(feed_lag_us),
     "How far the change feed is behind."},
    {"carpool_database_up", &gauge, SERVER(pool.database_up), "1 while PostgreSQL is reachable."},
    {"carpool_pool_connections_idle", &gauge, SERVER(pool.connections_idle),
     "Open connections with nothing to do."},
    {"carpool_pool_connections_busy", &gauge, SERVER(pool.connections_busy), "Connections in use."},
    {"carpool_pool_connections_max", &gauge, SERVER(pool.connections_max),
     "The most connections that the pool may open."},
    {"carpool_pool_connects_total", &counter, SERVER(pool.connects), "Connections opened."},
    {"carpool_pool_connect_failures_total", &counter, SERVER(pool.connect_failures),
     "Attempts to connect that failed."},
    {"carpool_pool_connections_lost_total", &counter, SERVER(pool.connections_lost),
     "Open connections that broke."},
    {"carpool_spans_exported_total", &counter, SERVER(traces.exported),
     "Spans that the trace collector took."},
    {"carpool_spans_dropped_total", &counter, SERVER(traces.dropped),
     "Spans lost because the export queue was full."},
    {"carpool_spans_failed_total", &counter, SERVER(traces.failed),
     "Spans lost because the trace collector did not take them."},
    {"carpool_log_lines_dropped_total", &counter, SERVER(log_dropped),
     "Log lines lost to the rate limit or to a full queue."},
    {"carpool_engine_cpu_seconds_total", &seconds, SERVER(engine_cpu_us),
     "Processor time of the one thread that runs every pipeline."},
    {"process_cpu_seconds_total", &seconds, SERVER(process_cpu_us),
     "Processor time of all threads."},
    {"process_resident_memory_bytes", &gauge, SERVER(resident_bytes), "Resident memory."},
    {"carpool_build_info", &version, SCOPE_SERVER, 0, "Always 1; its label gives the version."},
};

static void put_label_value(struct buffer *out, const char *value)
{
    for (const char *at = value; *at != '\0'; at++) {
        if (strchr("\\\"\n", *at) != NULL) {
            buffer_append_string(out, "\\");
        }
        buffer_append(out, *at == '\n' ? "n" : at, 1);
    }
}

/* `direction` may be NULL. */
static void put_labelled(struct buffer *out, const struct metric *metric, const char *pipeline,
                         const char *direction, const void *counters)
{
    struct buffer labels = {0};
    buffer_append_string(&labels, "pipeline=\"");
    put_label_value(&labels, pipeline);
    buffer_append_string(&labels, "\"");
    if (direction != NULL) {
        buffer_printf(&labels, ",direction=\"%s\"", direction);
    }
    metric->shape->put(out, metric, buffer_string(&labels),
                       (const char *)counters + metric->offset);
    buffer_free(&labels);
}

static void put_pipeline(struct buffer *out, const struct metric *metric,
                         const struct pipeline_counters *pipeline)
{
    if (metric->scope == SCOPE_LANE) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
            put_labelled(out, metric, pipeline->name, direction_labels[direction],
                         &pipeline->lanes[direction]);
        }
    } else if (pipeline->cache.is_on) {
        put_labelled(out, metric, pipeline->name, NULL, &pipeline->cache);
    }
}

static void put_metric(struct buffer *out, const struct metric *metric,
                       const struct snapshot *snapshot)
{
    buffer_printf(out, "# HELP %s %s\n", metric->name, metric->help);
    buffer_printf(out, "# TYPE %s %s\n", metric->name, metric->shape->type);
    if (metric->scope == SCOPE_SERVER) {
        metric->shape->put(out, metric, "", (const char *)snapshot + metric->offset);
        return;
    }
    for (size_t i = 0; i < snapshot->pipeline_count; i++) {
        put_pipeline(out, metric, &snapshot->pipelines[i]);
    }
}

void snapshot_put(const struct snapshot *snapshot, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        put_metric(out, &table[i], snapshot);
    }
}
