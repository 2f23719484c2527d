/* The door's Unix socket: claims the path, accepts connections, and turns away those whom the mode
 * does not admit. Engine thread only. */
#pragma once

#include <stdint.h>

struct event_base;
struct shm_listener;

struct shm_listener_hooks {
    void (*accepted)(void *context, int socket); /* takes the socket, which does not block */
    void *context;
};

/* On failure returns NULL and sets `error`, which the caller frees. */
[[nodiscard]] struct shm_listener *shm_listener_open(struct event_base *events, const char *path,
                                                     uint32_t mode, struct shm_listener_hooks hooks,
                                                     char **error);

/* Also removes the socket's file, unless another server has replaced it. NULL is harmless. */
void shm_listener_close(struct shm_listener *listener);
