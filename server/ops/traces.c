#include "server/ops/traces.h"

#include <endian.h>
#include <sodium/randombytes.h>
#include <stdlib.h>

#include "proto/base/text.h"
#include "proto/record/kinds.h"
#include "proto/record/status_class.h"
#include "server/base/memory.h"
#include "server/core/call/observer.h"
#include "server/log/log.h"
#include "server/ops/door_label.h"
#include "server/ops/exporter.h"
#include "server/ops/traceparent.h"

enum {
    CALL_MAX_LINKS = 4,
};

struct traces {
    struct observer observer;
    struct trace_settings settings;
    struct exporter *exporter;
    uint64_t threshold; /* a trace is sampled if its 64 random bits, halved, are below this */
    uint64_t generators[2];
    uint64_t batch_serial;
};

/* SplitMix64. Ids must be unique, and need not be secret. */
static uint64_t draw(uint64_t *generator)
{
    uint64_t bits = *generator += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* Each half of a trace id has a generator of its own, so that replicas share none. */
static uint64_t draw_randomness(struct traces *traces)
{
    return draw(&traces->generators[0]);
}

/* Fills eight bytes, never with zeros alone. */
static void draw_id(struct traces *traces, uint8_t *id)
{
    const uint64_t bits = draw(&traces->generators[1]) | 1;
    memcpy(id, &bits, sizeof bits);
}

static void begin_trace(struct traces *traces, struct span *span, uint64_t randomness)
{
    const uint64_t low = htobe64(randomness);
    draw_id(traces, span->context.trace_id);
    memcpy(span->context.trace_id + TRACE_ID_BYTES - sizeof low, &low, sizeof low);
}

static bool is_in_sample(const struct traces *traces, uint64_t randomness)
{
    return randomness >> 1 < traces->threshold;
}

static struct span *begin_call(struct traces *traces, struct call *call)
{
    struct span *span = span_new(SPAN_CALL, call->request.pipeline, CALL_MAX_LINKS);
    draw_id(traces, span->context.span_id);
    span->started_us = call->arrived_us;
    call->trace = span;
    return span;
}

static void sample_root(struct traces *traces, struct call *call)
{
    const uint64_t randomness = draw_randomness(traces);
    if (is_in_sample(traces, randomness)) {
        begin_trace(traces, begin_call(traces, call), randomness);
    }
}

static void sample_child(struct traces *traces, struct call *call, struct carpool_text header)
{
    const bool sampled = traces->settings.sampler.follows_parent
                             ? traceparent_is_sampled(header)
                             : is_in_sample(traces, traceparent_randomness(header));
    if (sampled) {
        const struct span_context parent = traceparent_context(header);
        span_set_parent(begin_call(traces, call), &parent);
    }
}

static void call_arrived(struct observer *observer, struct call *call)
{
    struct traces *traces = CONTAINER_OF(observer, struct traces, observer);
    const struct carpool_text header = call->request.traceparent;
    if (header.size > 0 && traceparent_is_valid(header)) {
        sample_child(traces, call, header);
    } else {
        sample_root(traces, call);
    }
}

/* As with HTTP's 4xx, a caller's own mistake does not mark a server's span as failed. */
static bool is_server_fault(enum carpool_status status)
{
    return status_class_of(status) == STATUS_TRANSIENT ||
           status_class_of(status) == STATUS_SERVER_ERROR;
}

/* After any other refusal of a whole call, the pipeline's name is the caller's unchecked text. */
static bool reached_its_pipeline(const struct call *call)
{
    return call->outcome.status == CARPOOL_OK || call->outcome.status == CARPOOL_OVERLOADED;
}

static void call_answered(struct observer *observer, struct call *call, enum carpool_status worst,
                          int64_t now_us)
{
    struct traces *traces = CONTAINER_OF(observer, struct traces, observer);
    struct span *span = call->trace;
    call->trace = NULL;
    if (!reached_its_pipeline(call)) {
        span->pipeline[0] = '\0';
    }
    span->operation = kind_label(call->request.kind);
    span->door = door_label(call->origin->door);
    span->item_count = call->request.item_count;
    span->status = worst;
    span->failure = is_server_fault(worst) ? carpool_status_name(worst) : NULL;
    span->ended_us = now_us;
    exporter_add(traces->exporter, span);
}

static struct span *span_of_batch(struct traces *traces, enum span_role role,
                                  const struct batch_report *report)
{
    const bool whole = role == SPAN_BATCH;
    struct span *span = span_new(role, text_of(report->pipeline), whole ? report->trace_count : 0);
    draw_id(traces, span->context.span_id);
    span->started_us = whole ? report->started_us : report->sent_us;
    span->ended_us = report->ended_us;
    span->operation = report->operation;
    span->item_count = report->item_count;
    span->failure = report->failure;
    if (report->sqlstate.size == sizeof span->sqlstate - 1) {
        memcpy(span->sqlstate, report->sqlstate.data, report->sqlstate.size);
    }
    return span;
}

static void link_both_ways(struct span *batch, struct span *call)
{
    if (call->link_count == 0) {
        call->queue_wait_us = batch->started_us - call->started_us;
    }
    span_add_link(call, &batch->context);
    span_add_link(batch, &call->context);
}

static void batch_ended(struct observer *observer, const struct batch_report *report)
{
    struct traces *traces = CONTAINER_OF(observer, struct traces, observer);
    struct span *batch = span_of_batch(traces, SPAN_BATCH, report);
    begin_trace(traces, batch, draw_randomness(traces));
    const uint64_t serial = ++traces->batch_serial;
    for (size_t i = 0; i < report->trace_count; i++) {
        struct span *call = report->traces[i];
        if (call->last_batch != serial) {
            call->last_batch = serial;
            link_both_ways(batch, call);
        }
    }
    const struct span_context parent = batch->context;
    exporter_add(traces->exporter, batch);
    if (report->sent_us != 0) {
        const enum span_role role = report->runs_plugin ? SPAN_PLUGIN : SPAN_DATABASE;
        struct span *child = span_of_batch(traces, role, report);
        span_set_parent(child, &parent);
        exporter_add(traces->exporter, child);
    }
}

struct traces *traces_open(const char *endpoint, char **error)
{
    struct trace_settings settings;
    char *problem = trace_settings_read(&settings, endpoint);
    if (problem != NULL) {
        *error = problem;
    }
    if (problem != NULL || settings.url == NULL) {
        trace_settings_free(&settings);
        return NULL;
    }
    struct traces *traces = memory_new(1, sizeof *traces);
    traces->observer = (struct observer){call_arrived, call_answered, batch_ended};
    traces->settings = settings;
    traces->threshold = (uint64_t)(settings.sampler.ratio * 0x1p63);
    randombytes_buf(traces->generators, sizeof traces->generators);
    traces->exporter = exporter_start(&traces->settings);
    log_info("traces go to %s", settings.shown_url);
    return traces;
}

struct observer *traces_observer(struct traces *traces)
{
    return &traces->observer;
}

struct trace_counters traces_counters(const struct traces *traces)
{
    return exporter_counters(traces->exporter);
}

void traces_close(struct traces *traces)
{
    if (traces != NULL) {
        exporter_stop(traces->exporter);
        trace_settings_free(&traces->settings);
        free(traces);
    }
}
