/* The HTTP door's certificates, and its part in each handshake. A session keeps the certificates
 * that it began with, and a new one gets what is in the files now. The door's thread only. */
#pragma once

#include <gnutls/gnutls.h>

#include "server/config/config.h"

struct tls;
struct keyring;

struct tls_session {
    gnutls_session_t session;
    struct keyring *keyring;
};

/* Borrows `config`. NULL without TLS, or if `*error` is set, which the caller frees. */
[[nodiscard]] struct tls *tls_open(const struct config *config, char **error);

/* After every session has ended. Accepts NULL. */
void tls_close(struct tls *tls);

/* A server's session that does not block, with no transport yet. Under mutual TLS a client with a
 * bad certificate fails the handshake, but one with none does not, since Kubernetes' probes have
 * none: ask tls_lacks_certificate afterwards. */
[[nodiscard]] struct tls_session tls_begin(struct tls *tls);

/* Leaves it zeroed, and accepts it so. */
void tls_end(struct tls_session *session);

/* Whether the client needs a certificate and has shown none. */
bool tls_lacks_certificate(const struct tls_session *session);
