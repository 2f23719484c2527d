/* The channel under a gRPC transport: its options and its TLS. */
#pragma once

#include "client/c/transport/transport.h"
#include "proto/grpc/link.h"

/* Starts gRPC if need be, and reads the endpoint's PEM files anew. gRPC checks the server's chain
 * and its name. NULL if a file is of no use; the transport's error then says why. */
[[nodiscard]] grpc_channel *channel_open_grpc(const struct endpoint *endpoint,
                                              struct transport *transport);

/* What to add to gRPC's words for a failure to connect, or "". */
const char *channel_hint_for(struct carpool_text details);
