#include "server/front/grpc/security.h"

/* Runs before each handshake. */
static grpc_ssl_certificate_config_reload_status fetch(void *context,
                                                       grpc_ssl_server_certificate_config **config)
{
    struct security *security = context;
    pthread_mutex_lock(&security->lock);
    const bool is_new = !security->has_given || certificates_refresh(security->certificates);
    if (is_new) {
        const struct pem_texts *texts = certificates_texts(security->certificates);
        const grpc_ssl_pem_key_cert_pair pair = {.private_key = texts->key,
                                                 .cert_chain = texts->cert};
        /* gRPC 1.51 aborts without authorities, even if it asks no client for a certificate. */
        const char *authorities = texts->client_ca != NULL ? texts->client_ca : texts->cert;
        *config = grpc_ssl_server_certificate_config_create(authorities, &pair, 1);
        security->has_given = true;
    }
    pthread_mutex_unlock(&security->lock);
    return is_new ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW
                  : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
}

grpc_server_credentials *security_new_credentials(struct security *security)
{
    if (security->certificates == NULL) {
        return grpc_insecure_server_credentials_create();
    }
    const grpc_ssl_client_certificate_request_type request =
        certificates_texts(security->certificates)->client_ca != NULL
            ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(request, fetch, security));
}
