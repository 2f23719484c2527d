/* The door's credentials: none, TLS or mutual TLS. Each new connection gets the certificates that
 * are in the files now, or the last good ones. */
#pragma once

#include "proto/grpc/link.h"
#include "server/config/config.h"

struct security;

/* Borrows `config`. On failure NULL, and the caller frees `*error`. */
[[nodiscard]] struct security *security_open(const struct config *config, char **error);

/* For the caller to release. */
[[nodiscard]] grpc_server_credentials *security_new_credentials(struct security *security);

/* After the server is destroyed. */
void security_close(struct security *security);
