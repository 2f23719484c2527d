#include "client/c/transport/grpc_channel.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/file.h"
#include "proto/base/text.h"

enum {
    MAX_PEM_BYTES = 4 << 20,
};

/* Leaves `pem` NULL if `path` is. On failure the transport's error says why. */
static bool read_pem(struct transport *transport, const char *path, char **pem)
{
    if (path == NULL) {
        return true;
    }
    size_t size = 0;
    *pem = file_read(path, MAX_PEM_BYTES, &size);
    if (*pem != NULL && strstr(*pem, "-----END ") != NULL) {
        return true;
    }
    (void)snprintf(transport->error, sizeof transport->error, "cannot use %s: %s", path,
                   *pem == NULL ? strerror(errno) : "it is not a PEM file");
    return false;
}

/* NULL if a file is of no use. */
static grpc_channel_credentials *new_credentials(struct transport *transport,
                                                 const struct endpoint *endpoint)
{
    if (!endpoint->tls) {
        return grpc_insecure_credentials_create();
    }
    char *authorities = NULL;
    char *chain = NULL;
    char *key = NULL;
    grpc_channel_credentials *credentials = NULL;
    if (read_pem(transport, endpoint->ca_file, &authorities) &&
        read_pem(transport, endpoint->cert_file, &chain) &&
        read_pem(transport, endpoint->key_file, &key)) {
        grpc_ssl_pem_key_cert_pair pair = {.private_key = key, .cert_chain = chain};
        credentials = grpc_ssl_credentials_create_ex(
            authorities, key != NULL && chain != NULL ? &pair : NULL, NULL, NULL);
    }
    free(authorities);
    free(chain);
    free(key);
    return credentials;
}

static grpc_channel *new_channel(const struct endpoint *endpoint,
                                 grpc_channel_credentials *credentials)
{
    grpc_arg options[] = {
        /* Protobuf can spell an answer a little longer than its record. */
        LINK_OPTION(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, 2 * CARPOOL_MAX_ANSWER_BYTES),
        LINK_OPTION(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        /* The client resends and reconnects by itself; a shared pool would add its own back-off. */
        LINK_OPTION(GRPC_ARG_ENABLE_RETRIES, 0),
        LINK_OPTION(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        LINK_OPTION(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
        /* Notice a server that has vanished without closing the connection. */
        LINK_OPTION(GRPC_ARG_KEEPALIVE_TIME_MS, 20 * 1000),
        LINK_OPTION(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        /* Last, so that it can be left off. */
        {
            .type = GRPC_ARG_STRING,
            .key = GRPC_SSL_TARGET_NAME_OVERRIDE_ARG,
            .value.string = (char *)endpoint->server_name,
        },
    };
    const size_t count = COUNT_OF(options) - (endpoint->server_name == NULL ? 1 : 0);
    return grpc_channel_create(endpoint->address, credentials,
                               &(grpc_channel_args){count, options});
}

grpc_channel *channel_open_grpc(const struct endpoint *endpoint, struct transport *transport)
{
    /* gRPC stays up for the life of the process: a client may reconnect many times a second. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, grpc_init);

    grpc_channel_credentials *credentials = new_credentials(transport, endpoint);
    if (credentials == NULL) {
        return NULL;
    }
    grpc_channel *channel = new_channel(endpoint, credentials);
    grpc_channel_credentials_release(credentials);
    return channel;
}

/* gRPC's words for two mistakes in TLS say nothing of it. */
const char *channel_hint_for(struct carpool_text details)
{
    static const char *const hints[][2] = {
        {"Socket closed", " (does the server want TLS, or another client certificate?)"},
        {"empty address list", " (are the PEM files whole, and is the key the certificate's?)"},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (memmem(details.data, details.size, hints[i][0], strlen(hints[i][0])) != NULL) {
            return hints[i][1];
        }
    }
    return "";
}
