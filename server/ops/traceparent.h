/* The W3C `traceparent` header: VERSION-TRACE_ID-PARENT_ID-FLAGS, in lower-case hexadecimal. */
#pragma once

#include "server/ops/span.h"

bool traceparent_is_valid(struct carpool_text header);

/* The rest is for a valid header. */

bool traceparent_is_sampled(struct carpool_text header);

struct span_context traceparent_context(struct carpool_text header);

/* The low 64 bits of the trace id. */
uint64_t traceparent_randomness(struct carpool_text header);
