/* The door's Unix socket: claims the path, adds connections to the clients, and turns away those
 * whom the mode does not admit or for whom there is no room. Engine thread only. */
#pragma once

#include <stdint.h>

struct shm_clients;
struct shm_listener;

/* On failure returns NULL and sets `error`, which the caller frees. */
[[nodiscard]] struct shm_listener *shm_listener_open(struct shm_clients *clients, const char *path,
                                                     uint32_t mode, char **error);

/* Also removes the socket's file, unless another server has replaced it. NULL is harmless. */
void shm_listener_close(struct shm_listener *listener);
