/* Writing flat rows; carpool_types.h has the readers. A row names and types its own fields, so
 * neither a client nor a door needs to know a pipeline's schema.
 *
 *   row    u32 size, field...
 *   field  u8 name size, name, u8 type, then by type: nothing, an i64, or u32 size and bytes
 */
#pragma once

#include "proto/record/wire.h"

/* Starts a row. Add its fields, then pass the result to row_end. */
static inline size_t row_begin(struct buffer *out)
{
    return wire_begin_text(out);
}

void row_put_field(struct buffer *out, struct carpool_text name, const struct carpool_value *value);

static inline void row_end(struct buffer *out, size_t start)
{
    wire_end_text(out, start);
}

static inline bool value_is_integral(enum carpool_type type)
{
    return type == CARPOOL_INTEGER || type == CARPOOL_BOOLEAN;
}
