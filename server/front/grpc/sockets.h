/* Two guards that need the door's TCP connections, which gRPC keeps to itself. So this module
 * defines accept4 for the process, and passes on those of other listeners. There is one such door.
 *
 * Descriptors. gRPC 1.51 stops listening for good when accept4 fails for want of one. Here it never
 * fails so: a connection for which there is no room is closed at once.
 *
 * Unfinished messages. gRPC buffers all of a message, of up to 4 GiB, before it shows us its size,
 * and its own quota resets the oldest calls, not the guilty one. So each connection owes what the
 * kernel has received on it, less the messages delivered from it. When the sum grows too large, the
 * connection that owes most is cut. */
#pragma once

#include "proto/grpc_link.h"

/* Before the server starts to listen on `port`. */
void sockets_open(int port);

/* After it has stopped. */
void sockets_close(void);

/* The rest is for the door's thread. */

/* What tells a call's connection from nearly every other: the caller's port. */
uint16_t sockets_account_of(grpc_call *rpc);

/* The socket last accepted for an account, which may have been closed since. */
int sockets_descriptor_of(uint16_t account);

/* A message has arrived whole. `payload` and `headers` may be NULL. */
void sockets_credit(uint16_t account, grpc_byte_buffer *payload,
                    const grpc_metadata_array *headers);

/* Each turn. Returns when the next turn must come at the latest. */
int64_t sockets_review(int64_t now_us);
