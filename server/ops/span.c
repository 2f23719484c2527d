#include "server/ops/span.h"

#include <string.h>

#include "server/base/memory.h"

struct span *span_new(enum span_role role, struct carpool_text pipeline, size_t link_capacity)
{
    const size_t capacity = link_capacity < SPAN_MAX_LINKS ? link_capacity : SPAN_MAX_LINKS;
    const size_t links_bytes = capacity * sizeof(struct span_context);
    struct span *span = memory_new(1, sizeof *span + links_bytes + pipeline.size + 1);
    span->role = role;
    span->link_capacity = (uint32_t)capacity;
    span->pipeline = (char *)span->links + links_bytes;
    if (pipeline.size > 0) {
        memcpy(span->pipeline, pipeline.data, pipeline.size);
    }
    return span;
}

void span_set_parent(struct span *span, const struct span_context *parent)
{
    span->has_parent = true;
    memcpy(span->context.trace_id, parent->trace_id, TRACE_ID_BYTES);
    memcpy(span->parent_id, parent->span_id, SPAN_ID_BYTES);
}

void span_add_link(struct span *span, const struct span_context *other)
{
    if (span->link_count < span->link_capacity) {
        span->links[span->link_count++] = *other;
    } else {
        span->dropped_link_count++;
    }
}
