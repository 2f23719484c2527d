/* Where the shared-memory door's socket is when nobody says otherwise. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

/* $XDG_RUNTIME_DIR/carpool.sock, or without that variable /tmp/carpool-UID/carpool.sock. Touches
 * no file. The caller frees it; NULL if memory ran out. */
[[nodiscard]] char *socket_path_default(void);

/* The rest is for the door and the transport, which check whatever path they are given. */

enum socket_use {
    SOCKET_USE_CONNECT,
    SOCKET_USE_LISTEN,
};

/* Fills `address`, and returns NULL or why the path cannot be used. Anyone could have made the
 * fallback folder under /tmp, so a path in it must pass socket_folder_check. */
[[nodiscard]] const char *socket_path_resolve(const char *path, enum socket_use use,
                                              struct sockaddr_un *address);

/* NULL if `folder` is a real folder of this user's that nobody else can enter, or else why not.
 * A listener makes it if it is missing. */
[[nodiscard]] const char *socket_folder_check(const char *folder, enum socket_use use);
