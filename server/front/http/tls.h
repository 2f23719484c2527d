/* The HTTP door's certificates, and its part in each handshake. A session keeps the certificates
 * that it began with, and a new one gets what is in the files now. The door's thread only. */
#pragma once

#include <gnutls/gnutls.h>

#include "server/config/config.h"

struct tls;
struct keyring;

/* Borrows `config`. On failure NULL, and the caller frees `*error`. */
[[nodiscard]] struct tls *tls_open(const struct config *config, char **error);

/* After every keyring is released. Accepts NULL. */
void tls_close(struct tls *tls);

/* Before the handshake. Under mutual TLS a client with a bad certificate fails it, but one with
 * none does not, since Kubernetes' probes have none: ask tls_lacks_certificate afterwards. */
[[nodiscard]] struct keyring *tls_adopt(struct tls *tls, gnutls_session_t session);

/* When the session will be used no more. */
void keyring_release(struct keyring *keyring);

bool tls_is_established(gnutls_session_t session);

/* Whether the client needs a certificate and has shown none. */
bool tls_lacks_certificate(const struct tls *tls, gnutls_session_t session);
