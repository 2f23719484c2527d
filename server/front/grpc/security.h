/* The door's credentials: none, TLS or mutual TLS. Each new connection gets the certificates that
 * are in the files now, or the last good ones. */
#pragma once

#include <pthread.h>

#include "proto/grpc/link.h"
#include "server/front/certificates.h"

/* Must outlive the server. */
struct security {
    pthread_mutex_t lock;              /* gRPC asks from whichever thread accepts */
    struct certificates *certificates; /* NULL without TLS */
    bool has_given;
};

/* For the caller to release. */
[[nodiscard]] grpc_server_credentials *security_new_credentials(struct security *security);
