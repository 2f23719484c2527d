/* Spans as OpenTelemetry's protocol spells them: their names, their attributes and the protobuf. */
#pragma once

#include "proto/base/buffer.h"
#include "server/ops/span.h"
#include "server/ops/trace_settings.h"

/* Appends one export request that holds the spans of the list. */
void otlp_put_request(struct buffer *out, const struct pairs *resource, const struct list *spans);
