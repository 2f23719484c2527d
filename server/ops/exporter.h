/* A bounded queue of ended spans, and the thread that posts them to the collector. */
#pragma once

#include "server/ops/span.h"
#include "server/ops/trace_settings.h"
#include "server/ops/traces.h"

struct exporter;

/* Borrows `settings`. */
[[nodiscard]] struct exporter *exporter_start(const struct trace_settings *settings);

/* Owns `span` from now on, and drops it if the queue is full. Never waits for the collector. */
void exporter_add(struct exporter *exporter, struct span *span);

/* Any thread. */
struct trace_counters exporter_counters(struct exporter *exporter);

/* Posts what is queued, for two seconds at most, and frees the exporter. */
void exporter_stop(struct exporter *exporter);
