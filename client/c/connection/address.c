#include "client/c/connection/address.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/c/connection/options.h"
#include "shm/socket_path.h"

#ifdef CARPOOL_WITH_GRPC
static struct transport *(*const connect_grpc)(const struct endpoint *) = transport_grpc_connect;
#else
static struct transport *(*const connect_grpc)(const struct endpoint *) = NULL;
#endif

static bool choose_grpc(struct server_address *address, const char *host_and_port)
{
    address->connect = connect_grpc;
    if (connect_grpc == NULL) {
        errno = EPROTONOSUPPORT;
        return false;
    }
    return options_copy(&address->endpoint.address, host_and_port ?: "127.0.0.1:5051");
}

static bool choose_default(struct server_address *address)
{
    char *path = socket_path_default();
    if (path == NULL || connect_grpc == NULL || access(path, F_OK) == 0) {
        address->endpoint.address = path;
        return path != NULL;
    }
    free(path);
    return choose_grpc(address, NULL);
}

static bool choose_transport(struct server_address *address, const struct carpool_options *options)
{
    if (options->grpc != NULL || address->endpoint.tls) {
        return choose_grpc(address, options->grpc);
    }
    address->connect = transport_shm_connect;
    return options->shm != NULL ? options_copy(&address->endpoint.address, options->shm)
                                : choose_default(address);
}

bool address_choose(struct server_address *address, const struct carpool_options *options)
{
    struct endpoint *endpoint = &address->endpoint;
    endpoint->tls = options_want_tls(options);
    return choose_transport(address, options) && options_copy(&endpoint->token, options->token) &&
           options_copy(&endpoint->ca_file, options->ca_file) &&
           options_copy(&endpoint->cert_file, options->cert_file) &&
           options_copy(&endpoint->key_file, options->key_file) &&
           options_copy(&endpoint->server_name, options->server_name);
}

void address_free(struct server_address *address)
{
    const struct endpoint *endpoint = &address->endpoint;
    if (endpoint->token != NULL) {
        explicit_bzero((char *)endpoint->token, strlen(endpoint->token));
    }
    free((char *)endpoint->address);
    free((char *)endpoint->token);
    free((char *)endpoint->ca_file);
    free((char *)endpoint->cert_file);
    free((char *)endpoint->key_file);
    free((char *)endpoint->server_name);
}
