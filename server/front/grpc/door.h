/* The gRPC door: carpool.v1.Carpool, health and reflection, served from a thread of its own. */
#pragma once

#include "server/engine/engine.h"

struct grpc_door;

/* Listens on `address`, HOST:PORT; port 0 picks a free one. Call it before engine_run. NULL on
 * failure, with a message in `*error` for the caller to free. */
[[nodiscard]] struct grpc_door *grpc_door_open(struct engine *engine, const char *address,
                                               char **error);

/* After engine_run has returned, or if it never ran. Ends the calls that are still open. */
void grpc_door_close(struct grpc_door *door);
