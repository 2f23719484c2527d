/* One span, from its start until it is exported. It borrows only string literals. */
#pragma once

#include "proto/base/list.h"
#include "proto/carpool_types.h"

enum {
    TRACE_ID_BYTES = 16,
    SPAN_ID_BYTES = 8,
    SPAN_MAX_LINKS = 128,
};

struct span_context {
    uint8_t trace_id[TRACE_ID_BYTES];
    uint8_t span_id[SPAN_ID_BYTES];
};

enum span_role {
    SPAN_CALL,
    SPAN_BATCH,
    SPAN_DATABASE,
    SPAN_PLUGIN,
};

/* One allocation: free() it. */
struct span {
    struct list queue_link;
    enum span_role role;
    struct span_context context;
    bool has_parent;
    uint8_t parent_id[SPAN_ID_BYTES];
    int64_t started_us; /* on the monotonic clock */
    int64_t ended_us;
    const char *operation;
    char *pipeline; /* "" for none */
    uint32_t item_count;
    const char *failure; /* NULL, or a word for what went wrong */
    char sqlstate[sizeof "00000"];

    /* Calls only. */
    const char *door;
    enum carpool_status status;
    int64_t queue_wait_us; /* until the first batch that carried it; set if it has a link */
    uint64_t last_batch;   /* the serial number of the batch that met it last */

    uint32_t link_count;
    uint32_t link_capacity;
    uint32_t dropped_link_count;
    struct span_context links[];
};

/* `link_capacity` is cut to SPAN_MAX_LINKS. */
[[nodiscard]] struct span *span_new(enum span_role role, struct carpool_text pipeline,
                                    size_t link_capacity);

void span_set_parent(struct span *span, const struct span_context *parent);

/* Past the capacity, only counts it. */
void span_add_link(struct span *span, const struct span_context *other);
