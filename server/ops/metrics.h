/* What the server has counted, as Prometheus text. */
#pragma once

#include "proto/base/buffer.h"

struct core;
struct credential;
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

enum metrics_result {
    METRICS_SHOWN,
    METRICS_NO_IDENTITY, /* the credential is nobody's */
    METRICS_STOPPED,     /* the engine has stopped */
};

/* For the thread that owns `handover`. Copies the numbers on the engine thread, which takes about
 * one turn, then appends the text on this one. It leaves out the pipelines that `credential` may
 * not use. */
[[nodiscard]] enum metrics_result metrics_show(const struct metrics *metrics,
                                               struct handover *handover,
                                               const struct credential *credential,
                                               struct buffer *out);
