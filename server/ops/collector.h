/* The HTTP connection to an OpenTelemetry collector. One thread at a time, except where noted. */
#pragma once

#include "server/ops/trace_settings.h"

struct collector;

enum delivery {
    DELIVERY_DONE,
    DELIVERY_RETRYABLE, /* the collector is away or busy */
    DELIVERY_REFUSED,
};

/* Starts libcurl, and borrows `settings`. Connects only when there is something to post. */
[[nodiscard]] struct collector *collector_new(const struct trace_settings *settings);

void collector_free(struct collector *collector);

/* Blocks until the collector answers or time runs out. */
enum delivery collector_post(struct collector *collector, struct carpool_text request);

/* Why the last post failed. */
const char *collector_error(const struct collector *collector);

/* Any thread. No post goes on past this time of clock_now_ms; one that has already begun may
 * take another second to notice. */
void collector_set_deadline(struct collector *collector, int64_t deadline_ms);
