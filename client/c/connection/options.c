#include "client/c/connection/options.h"

#include "proto/base/text.h"
#include "shm/handshake.h"

bool options_want_tls(const struct carpool_options *options)
{
    return options->tls || options->ca_file != NULL || options->cert_file != NULL ||
           options->key_file != NULL || options->server_name != NULL;
}

bool options_copy(const char **copy, const char *string)
{
    *copy = string == NULL ? NULL : strdup(string);
    return string == NULL || *copy != NULL;
}

/* It travels in a header, where anything else could start another. */
static bool is_token(const char *token)
{
    size_t size = 0;
    while (token[size] > ' ' && token[size] <= '~') {
        size++;
    }
    return token[size] == '\0' && size > 0 && size <= HANDSHAKE_MAX_TOKEN_BYTES;
}

/* Taken for a path, a private key would be repeated by "cannot use". */
static bool is_pem(const char *path)
{
    return path != NULL && strstr(path, "-----BEGIN") != NULL;
}

/* gRPC would look such an address up as a host's name. It does know dns: and unix:. */
static bool is_web_url(const char *address)
{
    return address != NULL && (text_starts_with(text_of(address), "http://") ||
                               text_starts_with(text_of(address), "https://"));
}

const char *carpool_options_problem(const struct carpool_options *options)
{
    if (options->shm != NULL && options->grpc != NULL) {
        return "give a gRPC address or a shared-memory socket, not both";
    }
    if (is_web_url(options->grpc)) {
        return "a gRPC address is HOST:PORT, with no http:// or https://";
    }
    if (options->shm != NULL && options_want_tls(options)) {
        return "TLS is for gRPC, not for shared memory";
    }
    if ((options->cert_file == NULL) != (options->key_file == NULL)) {
        return "a client's certificate and its key go together";
    }
    if (is_pem(options->ca_file) || is_pem(options->cert_file) || is_pem(options->key_file)) {
        return "give the paths of PEM files, not their contents";
    }
    if (options->token != NULL && !is_token(options->token)) {
        return "a token is 1 to 4,096 visible ASCII characters, with no space or line break";
    }
    if (options->producer != NULL &&
        (options->producer[0] == '\0' || strlen(options->producer) > OPTIONS_MAX_NAME_BYTES)) {
        return "a producer's name is 1 to 200 bytes";
    }
    return NULL;
}
