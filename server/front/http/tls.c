#include "server/front/http/tls.h"

#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "server/core/memory.h"
#include "server/front/certificates.h"
#include "server/ops/log.h"

/* The certificates as they were at one moment, shared by the sessions that began with them. */
struct keyring {
    gnutls_certificate_credentials_t credentials;
    size_t holder_count;
};

struct tls {
    struct certificates *certificates;
    struct keyring *keyring;
    bool is_mutual;
};

/* GnuTLS has read these texts before, so it can fail only for want of memory. */
static struct keyring *keyring_new(const struct pem_texts *texts)
{
    struct keyring *keyring = memory_new(1, sizeof *keyring);
    keyring->holder_count = 1;
    memory_require(gnutls_certificate_allocate_credentials(&keyring->credentials) == 0);
    const gnutls_datum_t cert = {(unsigned char *)texts->cert, (unsigned)strlen(texts->cert)};
    const gnutls_datum_t key = {(unsigned char *)texts->key, (unsigned)strlen(texts->key)};
    memory_require(gnutls_certificate_set_x509_key_mem(keyring->credentials, &cert, &key,
                                                       GNUTLS_X509_FMT_PEM) >= 0);
    if (texts->client_ca != NULL) {
        const gnutls_datum_t ca = {(unsigned char *)texts->client_ca,
                                   (unsigned)strlen(texts->client_ca)};
        memory_require(gnutls_certificate_set_x509_trust_mem(keyring->credentials, &ca,
                                                             GNUTLS_X509_FMT_PEM) >= 0);
    }
    return keyring;
}

void keyring_release(struct keyring *keyring)
{
    if (keyring != NULL && --keyring->holder_count == 0) {
        gnutls_certificate_free_credentials(keyring->credentials);
        free(keyring);
    }
}

struct tls *tls_open(const struct config *config, char **error)
{
    struct certificates *certificates = certificates_open(config, "HTTP", error);
    if (certificates == NULL) {
        return NULL;
    }
    struct tls *tls = memory_new(1, sizeof *tls);
    *tls = (struct tls){
        .certificates = certificates,
        .keyring = keyring_new(certificates_texts(certificates)),
        .is_mutual = config->tls.client_ca != NULL,
    };
    return tls;
}

void tls_close(struct tls *tls)
{
    if (tls != NULL) {
        keyring_release(tls->keyring);
        certificates_close(tls->certificates);
        free(tls);
    }
}

static bool has_certificate(gnutls_session_t session)
{
    unsigned count = 0;
    return gnutls_certificate_get_peers(session, &count) != NULL && count > 0;
}

static int verify_client(gnutls_session_t session)
{
    if (!has_certificate(session)) {
        return 0;
    }
    gnutls_typed_vdata_st purpose = {.type = GNUTLS_DT_KEY_PURPOSE_OID,
                                     .data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT};
    unsigned faults = 0;
    if (gnutls_certificate_verify_peers(session, &purpose, 1, &faults) == 0 && faults == 0) {
        return 0;
    }
    const bool is_untimely = (faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED)) != 0;
    log_warn("HTTP refuses a client's certificate: %s",
             is_untimely ? "it has expired or is not yet valid"
                         : "tls.client_ca did not issue it to a client");
    /* libmicrohttpd would only hang up. */
    gnutls_alert_send(session, GNUTLS_AL_FATAL,
                      is_untimely ? GNUTLS_A_CERTIFICATE_EXPIRED : GNUTLS_A_BAD_CERTIFICATE);
    return GNUTLS_E_CERTIFICATE_ERROR;
}

struct keyring *tls_adopt(struct tls *tls, gnutls_session_t session)
{
    if (certificates_refresh(tls->certificates)) {
        keyring_release(tls->keyring);
        tls->keyring = keyring_new(certificates_texts(tls->certificates));
    }
    memory_require(
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->keyring->credentials) == 0);
    if (tls->is_mutual) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
        gnutls_session_set_verify_function(session, verify_client);
    }
    tls->keyring->holder_count++;
    return tls->keyring;
}

bool tls_is_established(gnutls_session_t session)
{
    char *description = gnutls_session_get_desc(session);
    const bool is_established = description != NULL;
    gnutls_free(description);
    return is_established;
}

bool tls_lacks_certificate(const struct tls *tls, gnutls_session_t session)
{
    return tls->is_mutual && !has_certificate(session);
}
