/* The shared-memory door: a Unix socket that hands each client a pair of rings. It lives on the
 * engine thread, and passes the rings' records to core as they are. */
#pragma once

#include "server/engine/engine.h"

struct shm_door;

/* Before engine_run. Listens on `path`, whose permissions become `mode`; a socket left there by a
 * dead server is replaced. On failure returns NULL and sets `error`, which the caller frees. */
[[nodiscard]] struct shm_door *shm_door_open(struct engine *engine, const char *path, uint32_t mode,
                                             char **error);

/* After engine_run. Hangs up on every client. */
void shm_door_close(struct shm_door *door);
