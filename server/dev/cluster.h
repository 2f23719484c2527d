/* A private PostgreSQL cluster in a folder of its own:
 *
 *   FOLDER/postgres/      the data and the socket; only its owner may enter
 *   FOLDER/postgres.new/  the same while initdb works, so that half a cluster is never used
 *   FOLDER/postgres.log   what PostgreSQL has said in this run
 */
#pragma once

#include "server/dev/child.h"

struct cluster {
    char *folder;
    int folder_fd;  /* locked while we run */
    char *programs; /* the folder of initdb and postgres, with its last slash */
    struct child_setup setup;
    pid_t server;
    char *conninfo; /* for this process and its user's other programs */
};

/* Makes the cluster if `folder` has none, and returns once it takes connections. NULL, or what
 * went wrong, which the caller frees. Either way cluster_stop follows. */
[[nodiscard]] char *cluster_start(struct cluster *cluster, const char *folder);

/* Waits until PostgreSQL has shut down. */
void cluster_stop(struct cluster *cluster);
