#include "server/front/http/net/tls.h"

#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/memory.h"
#include "server/front/certificates.h"
#include "server/log/log.h"

/* The certificates as they were at one moment, shared by the sessions that began with them. */
struct keyring {
    gnutls_certificate_credentials_t credentials;
    bool is_mutual;
    size_t holder_count;
};

struct tls {
    struct certificates *certificates;
    struct keyring *keyring;
    gnutls_priority_t priorities;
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
    keyring->is_mutual = texts->client_ca != NULL;
    if (keyring->is_mutual) {
        const gnutls_datum_t ca = {(unsigned char *)texts->client_ca,
                                   (unsigned)strlen(texts->client_ca)};
        memory_require(gnutls_certificate_set_x509_trust_mem(keyring->credentials, &ca,
                                                             GNUTLS_X509_FMT_PEM) >= 0);
    }
    return keyring;
}

static void keyring_release(struct keyring *keyring)
{
    if (--keyring->holder_count == 0) {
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
    };
    memory_require(
        gnutls_priority_init(&tls->priorities, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1", NULL) == 0);
    return tls;
}

void tls_close(struct tls *tls)
{
    if (tls != NULL) {
        keyring_release(tls->keyring);
        gnutls_priority_deinit(tls->priorities);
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
    gnutls_alert_send(session, GNUTLS_AL_FATAL,
                      is_untimely ? GNUTLS_A_CERTIFICATE_EXPIRED : GNUTLS_A_BAD_CERTIFICATE);
    return GNUTLS_E_CERTIFICATE_ERROR;
}

struct tls_session tls_begin(struct tls *tls)
{
    if (certificates_refresh(tls->certificates)) {
        keyring_release(tls->keyring);
        tls->keyring = keyring_new(certificates_texts(tls->certificates));
    }
    gnutls_session_t session = NULL;
    memory_require(
        gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK) == 0 &&
        gnutls_priority_set(session, tls->priorities) == 0 &&
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->keyring->credentials) == 0);
    if (tls->keyring->is_mutual) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
        gnutls_session_set_verify_function(session, verify_client);
    }
    tls->keyring->holder_count++;
    return (struct tls_session){session, tls->keyring};
}

void tls_end(struct tls_session *session)
{
    if (session->session != NULL) {
        gnutls_deinit(session->session);
        keyring_release(session->keyring);
        *session = (struct tls_session){0};
    }
}

bool tls_lacks_certificate(const struct tls_session *session)
{
    return session->keyring->is_mutual && !has_certificate(session->session);
}
