#include "server/ops/exporter.h"

#include <stdlib.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/log/log.h"
#include "server/log/worker.h"
#include "server/ops/collector.h"
#include "server/ops/otlp.h"

enum {
    MAX_ATTEMPTS = 3,
    FIRST_PAUSE_MS = 250,
    PAUSE_GROWTH = 4,
    STOP_GRACE_MS = 1000,
};

struct exporter {
    const struct trace_settings *settings;
    struct collector *collector;
    bool failing; /* the thread's own */
    struct worker_thread worker;

    /* Under the worker's lock. */
    struct list queue;
    size_t queued_count;
    bool stopping;
    struct trace_counters counters;
};

/* The spans of one post. */
struct span_batch {
    struct list spans;
    size_t count;
};

/* With the lock held. Waits for a full batch, or until its first span has waited long enough. */
static void wait_for_batch(struct exporter *exporter)
{
    while (exporter->queued_count == 0 && !exporter->stopping) {
        worker_wait(&exporter->worker, WORKER_NEVER);
    }
    const int64_t due_ms = clock_now_ms() + exporter->settings->delay_ms;
    while (exporter->queued_count < exporter->settings->export_size && !exporter->stopping &&
           clock_now_ms() < due_ms) {
        worker_wait(&exporter->worker, due_ms);
    }
}

/* False once the exporter is stopping and nothing is left. */
static bool take_batch(struct exporter *exporter, struct span_batch *batch)
{
    list_init(&batch->spans);
    batch->count = 0;
    pthread_mutex_lock(&exporter->worker.lock);
    wait_for_batch(exporter);
    for (; batch->count < exporter->settings->export_size && exporter->queued_count > 0;
         batch->count++) {
        struct list *first = exporter->queue.next;
        list_remove(first);
        list_append(&batch->spans, first);
        exporter->queued_count--;
    }
    pthread_mutex_unlock(&exporter->worker.lock);
    return batch->count > 0;
}

static void free_spans(struct list *spans)
{
    LIST_EACH (link, spans) {
        free(CONTAINER_OF(link, struct span, queue_link));
    }
}

/* False, and at once, if the exporter is stopping. */
static bool pause_for(struct exporter *exporter, int64_t pause_ms)
{
    const int64_t until_ms = clock_now_ms() + pause_ms;
    pthread_mutex_lock(&exporter->worker.lock);
    while (!exporter->stopping && clock_now_ms() < until_ms) {
        worker_wait(&exporter->worker, until_ms);
    }
    const bool stopping = exporter->stopping;
    pthread_mutex_unlock(&exporter->worker.lock);
    return !stopping;
}

static bool deliver(struct exporter *exporter, struct carpool_text request)
{
    int64_t pause_ms = FIRST_PAUSE_MS;
    for (int attempt = 1;; attempt++, pause_ms *= PAUSE_GROWTH) {
        const enum delivery delivery = collector_post(exporter->collector, request);
        if (delivery != DELIVERY_RETRYABLE || attempt == MAX_ATTEMPTS ||
            !pause_for(exporter, pause_ms)) {
            return delivery == DELIVERY_DONE;
        }
    }
}

/* A collector that stays away is one event, however many posts fail. */
static void log_change(struct exporter *exporter, bool delivered)
{
    const char *url = exporter->settings->shown_url;
    if (!delivered && !exporter->failing) {
        log_warn("cannot export traces to %s: %s", url, collector_error(exporter->collector));
    } else if (delivered && exporter->failing) {
        log_info("traces reach %s again", url);
    }
    exporter->failing = !delivered;
}

/* False if the rest is not worth trying: the collector failed, and shutdown is waiting. */
static bool count_batch(struct exporter *exporter, size_t count, bool delivered)
{
    pthread_mutex_lock(&exporter->worker.lock);
    *(delivered ? &exporter->counters.exported : &exporter->counters.failed) += count;
    const bool go_on = delivered || !exporter->stopping;
    pthread_mutex_unlock(&exporter->worker.lock);
    return go_on;
}

static void *run_exporter(void *argument)
{
    struct exporter *exporter = argument;
    struct buffer request = {0};
    struct span_batch batch;
    for (bool go_on = true; go_on && take_batch(exporter, &batch);) {
        otlp_put_request(&request, &exporter->settings->resource, &batch.spans);
        free_spans(&batch.spans);
        const bool delivered = deliver(exporter, buffer_text(&request));
        buffer_clear(&request);
        log_change(exporter, delivered);
        go_on = count_batch(exporter, batch.count, delivered);
    }
    buffer_free(&request);
    return NULL;
}

struct exporter *exporter_start(const struct trace_settings *settings)
{
    struct exporter *exporter = memory_new(1, sizeof *exporter);
    exporter->settings = settings;
    exporter->collector = collector_new(settings);
    exporter->worker = (struct worker_thread)WORKER_INITIALIZER;
    list_init(&exporter->queue);
    memory_require(worker_start(&exporter->worker, "carpool-traces", run_exporter, exporter));
    return exporter;
}

void exporter_add(struct exporter *exporter, struct span *span)
{
    pthread_mutex_lock(&exporter->worker.lock);
    const size_t count = exporter->queued_count + 1;
    const bool fits = count <= exporter->settings->queue_size;
    if (fits) {
        list_append(&exporter->queue, &span->queue_link);
        exporter->queued_count = count;
    } else {
        exporter->counters.dropped++;
    }
    pthread_mutex_unlock(&exporter->worker.lock);
    if (!fits) {
        free(span);
    } else if (count == 1 || count == exporter->settings->export_size) {
        pthread_cond_signal(&exporter->worker.wake);
    }
}

struct trace_counters exporter_counters(struct exporter *exporter)
{
    pthread_mutex_lock(&exporter->worker.lock);
    const struct trace_counters counters = exporter->counters;
    pthread_mutex_unlock(&exporter->worker.lock);
    return counters;
}

void exporter_stop(struct exporter *exporter)
{
    collector_set_deadline(exporter->collector, clock_now_ms() + STOP_GRACE_MS);
    pthread_mutex_lock(&exporter->worker.lock);
    exporter->stopping = true;
    pthread_cond_signal(&exporter->worker.wake);
    pthread_mutex_unlock(&exporter->worker.lock);
    pthread_join(exporter->worker.thread, NULL);
    free_spans(&exporter->queue);
    collector_free(exporter->collector);
    free(exporter);
}
