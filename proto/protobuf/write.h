/* Flat records into the messages of carpool.proto; protobuf_read.h goes the other way.
 *
 * Each function appends to `out`. Protobuf messages laid end to end read as one with their lists
 * joined, so calling a `stream` function again adds to the same message. */
#pragma once

#include "proto/protobuf/kinds.h"
#include "proto/record/record.h"

/* A StreamRequest that holds one request. False, with `out` unchanged, if the record is broken or
 * says what the message cannot. */
[[nodiscard]] bool protobuf_write_stream_request(struct buffer *out, struct carpool_text record);

/* The reply to a unary call of that kind: an Answer, a Description or a JobAnswer. */
void protobuf_write_answer(struct buffer *out, enum carpool_kind kind, uint64_t tag,
                           const struct carpool_answer *answer);

/* A StreamResponse that holds that reply. */
void protobuf_write_stream_answer(struct buffer *out, enum carpool_kind kind, uint64_t tag,
                                  const struct carpool_answer *answer);

/* A StreamResponse that tells the caller to move on. */
void protobuf_write_stream_notice(struct buffer *out, enum protobuf_notice notice);
