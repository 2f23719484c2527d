/* OpenTelemetry spans for calls and batches, sent to a collector by a thread of their own. */
#pragma once

#include <stdint.h>

struct observer;
struct traces;

struct trace_counters {
    uint64_t exported;
    uint64_t dropped; /* the queue was full */
    uint64_t failed;  /* the collector did not take them */
};

/* `endpoint` is the config's `traces:`, or NULL; the OTEL_* variables give the rest. NULL if
 * tracing is off or a setting is wrong; only the latter sets `*error`, which the caller frees. */
[[nodiscard]] struct traces *traces_open(const char *endpoint, char **error);

/* For core_set_observer. */
struct observer *traces_observer(struct traces *traces);

/* Any thread. Counts spans. */
struct trace_counters traces_counters(const struct traces *traces);

/* After the last call is answered. Gives the collector two seconds at most. Accepts NULL. */
void traces_close(struct traces *traces);
