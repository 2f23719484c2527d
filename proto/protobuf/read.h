/* The messages of carpool.proto into flat records; write.h goes the other way.
 *
 * Each function appends to its buffers. It returns OK, or INVALID for a broken message, or
 * TOO_LARGE, with a message that is a constant. A "run" is records that each follow their size,
 * to be walked with wire_take_text. */
#pragma once

#include "proto/base/text.h"
#include "proto/protobuf/arena.h"
#include "proto/protobuf/kinds.h"
#include "proto/record/record.h"

#define PROTOBUF_NO_VALUE "a field has no value: set one, or set is_null to true"

/* What a gRPC call says for all the requests that it carries. */
struct protobuf_envelope {
    uint32_t timeout_ms;             /* 0: none. The shorter of this and a request's own counts. */
    struct carpool_text traceparent; /* for a request that has none */
};

/* A unary call's message into one request record. */
[[nodiscard]] struct carpool_outcome protobuf_read_request(struct protobuf_arena *arena,
                                                           enum carpool_kind kind,
                                                           struct carpool_text message,
                                                           const struct protobuf_envelope *envelope,
                                                           struct buffer *record);

/* A StreamRequest into a run of request records. A request that no record can express adds its
 * header, with no items, to the run `refusals` instead: answer it INVALID with PROTOBUF_NO_VALUE.
 */
[[nodiscard]] struct carpool_outcome
protobuf_read_stream_request(struct protobuf_arena *arena, struct carpool_text message,
                             const struct protobuf_envelope *envelope, struct buffer *records,
                             struct buffer *refusals);

/* A StreamResponse into a run of answer records. Sets `*notice` if it brings one. */
[[nodiscard]] struct carpool_outcome protobuf_read_stream_response(struct protobuf_arena *arena,
                                                                   struct carpool_text message,
                                                                   struct buffer *records,
                                                                   enum protobuf_notice *notice);
