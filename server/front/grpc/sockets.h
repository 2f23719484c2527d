/* What the door must know of its TCP connections, and gRPC's C API does not tell. That API takes
 * sockets accepted by others only without TLS, so this module sees them by defining accept4, and
 * passes on those of every other listener. There is one such door.
 *
 * Descriptors. gRPC 1.51 stops listening for good when accept4 fails for want of one. Here it never
 * fails so: a connection for which there is no room is closed at once.
 *
 * Users. A call shows only its caller's address, so whether a connection's user is admitted is kept
 * by the caller's port. Two loopback addresses can use one port at once; if only one of two such
 * connections is admitted, the later is closed.
 *
 * Huge messages. gRPC buffers all of a message, of up to 4 GiB, before it checks the size, and at
 * its resource quota it resets the oldest calls, whoever filled that. So a connection is reset once
 * it has itself sent far more than its messages explain. What others send never counts against it.
 */
#pragma once

#include "proto/grpc/link.h"

struct local_users;

/* Before the server starts to listen on `port`. Borrows `users`. */
void sockets_open(int port, struct local_users *users);

/* After it has stopped. */
void sockets_close(void);

/* The rest is for the door's thread. A `port` is the caller's, which tells its connection from
 * nearly every other. */

uint16_t sockets_port_of(grpc_call *rpc);

/* Whether the user who connected from there may make calls. */
bool sockets_is_admitted(uint16_t port);

/* The socket last accepted from there, which may have been closed since. */
int sockets_descriptor_of(uint16_t port);

/* A call or a whole message has arrived. `payload` may be NULL. */
void sockets_note_arrival(uint16_t port, grpc_byte_buffer *payload);

/* Each turn. Returns when the next turn must come at the latest. */
int64_t sockets_reset_huge_senders(int64_t now_us);
