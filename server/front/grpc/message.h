/* What unary calls and streams both do with a message, a call's headers and an answer. */
#pragma once

#include "server/front/grpc/loop.h"

/* A received message in one piece and decompressed, valid until message_close; or why not. */
[[nodiscard]] struct carpool_outcome message_open(struct loop *loop, grpc_byte_buffer *payload,
                                                  struct carpool_text *message);

/* Destroys `payload`, which may be NULL. */
void message_close(struct loop *loop, grpc_byte_buffer *payload);

/* Borrows from `headers`. */
struct protobuf_envelope message_envelope(const struct loop *loop, gpr_timespec deadline,
                                          const grpc_metadata_array *headers);

/* Of the token in `authorization: Bearer TOKEN`, if there is one. */
struct credential message_credential(const grpc_metadata_array *headers);

/* Appends the reply to an answered call, as a unary method gives it. */
void message_put_answer(const struct call *call, struct buffer *out);

/* How a gRPC call ends. Starts zeroed, as OK, and must stay until its batch is done. Its owner
 * then unrefs `details`. */
struct ending {
    grpc_status_code code;
    grpc_slice details;
    grpc_metadata trailer;
    size_t trailer_count;
};

void ending_set(struct ending *ending, const struct carpool_outcome *outcome);
grpc_op ending_op(struct ending *ending);
