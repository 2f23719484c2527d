/* Flat records into the messages of carpool.proto; read.h goes the other way.
 *
 * Each function appends to `out`. Protobuf messages laid end to end read as one with their lists
 * joined, so calling a `stream` function again adds to the same message. */
#pragma once

#include "proto/protobuf/kinds.h"
#include "proto/record/record.h"

/* A StreamRequest that holds one request. False, with `out` unchanged, if the record is broken or
 * says what the message cannot. */
[[nodiscard]] bool protobuf_write_stream_request(struct buffer *out, struct carpool_text record);

/* The reply to a unary call of that kind, an Answer, a Description or a JobAnswer, without its
 * results. protobuf_write_result adds each of those. */
void protobuf_write_answer(struct buffer *out, enum carpool_kind kind, uint64_t tag,
                           const struct carpool_answer *answer);

/* Consumes the result's rows. */
void protobuf_write_result(struct buffer *out, enum carpool_kind kind,
                           struct carpool_result *result);

/* A StreamResponse that holds the reply written between these two. */
size_t protobuf_begin_stream_answer(struct buffer *out, enum carpool_kind kind);
void protobuf_end_stream_answer(struct buffer *out, size_t start);

/* A StreamResponse that tells the caller to move on. */
void protobuf_write_stream_notice(struct buffer *out, enum protobuf_notice notice);
