/* The gRPC door: carpool.v1.Carpool, health and reflection, served from a thread of its own. */
#pragma once

#include "server/config/config.h"
#include "server/engine/engine.h"

struct grpc_door;

/* Listens on `listen.grpc`; port 0 picks a free one. Call it before engine_run. Borrows `config`.
 * NULL on failure, with a message in `*error` for the caller to free. */
[[nodiscard]] struct grpc_door *grpc_door_open(struct engine *engine, const struct config *config,
                                               char **error);

/* After engine_run or engine_halt. */
void grpc_door_close(struct grpc_door *door);
