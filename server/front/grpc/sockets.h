/* Three guards that need the door's TCP connections, which gRPC keeps to itself. So this module
 * defines accept4 for the process, and passes on those of other listeners. There is one such door.
 *
 * Descriptors. gRPC 1.51 stops listening for good when accept4 fails for want of one. Here it never
 * fails so: a connection for which there is no room is closed at once.
 *
 * Users. A call shows only its caller's port, so whether a connection's user is admitted is kept by
 * port. Two loopback addresses can use one port at once; if only one of two such connections is
 * admitted, the later is closed.
 *
 * Unfinished messages. gRPC buffers all of a message, of up to 4 GiB, before it shows us its size,
 * and its own quota resets the oldest calls, not the guilty one. So each connection owes what the
 * kernel has received on it, less the messages delivered from it. When the sum grows too large, the
 * connection that owes most is cut. */
#pragma once

#include "proto/grpc/link.h"

struct local_users;

/* Before the server starts to listen on `port`. Borrows `users`. */
void sockets_open(int port, struct local_users *users);

/* After it has stopped. */
void sockets_close(void);

/* The rest is for the door's thread. */

/* What tells a call's connection from nearly every other: the caller's port. */
uint16_t sockets_account_of(grpc_call *rpc);

/* Whether the user who opened an account's connections may make calls. */
bool sockets_is_admitted(uint16_t account);

/* The socket last accepted for an account, which may have been closed since. */
int sockets_descriptor_of(uint16_t account);

/* A message has arrived whole. `payload` and `headers` may be NULL. */
void sockets_credit(uint16_t account, grpc_byte_buffer *payload,
                    const grpc_metadata_array *headers);

/* Each turn. Returns when the next turn must come at the latest. */
int64_t sockets_review(int64_t now_us);
