/* What the server has counted, as Prometheus text. */
#pragma once

#include "proto/buffer.h"

struct core;
struct handover;
struct postgres;
struct traces;

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Where the numbers are, all borrowed. A door only passes this on. */
struct metrics {
    const struct core *core;
    const struct postgres *postgres;
    const struct traces *traces; /* NULL if tracing is off */
};

/* For the thread that owns `handover`. Copies the numbers on the engine thread, which takes about
 * one turn, then appends the text on this one. False if the engine has stopped. */
[[nodiscard]] bool metrics_render(const struct metrics *metrics, struct handover *handover,
                                  struct buffer *out);
