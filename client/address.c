#include "client/address.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm/socket_path.h"

#ifdef CARPOOL_WITH_GRPC
static struct transport *(*const open_grpc)(const char *) = transport_grpc_open;
#else
static struct transport *(*const open_grpc)(const char *) = NULL;
#endif

static struct address default_address(void)
{
    char *path = socket_path_default();
    if (path == NULL || open_grpc == NULL || access(path, F_OK) == 0) {
        return (struct address){path, transport_shm_open};
    }
    free(path);
    return (struct address){strdup("127.0.0.1:5051"), open_grpc};
}

bool address_choose(struct address *address, const struct carpool_options *options)
{
    if (options->shm != NULL && options->grpc != NULL) {
        errno = EINVAL;
        return false;
    }
    if (options->grpc != NULL && open_grpc == NULL) {
        errno = EPROTONOSUPPORT;
        return false;
    }
    if (options->shm != NULL) {
        *address = (struct address){strdup(options->shm), transport_shm_open};
    } else if (options->grpc != NULL) {
        *address = (struct address){strdup(options->grpc), open_grpc};
    } else {
        *address = default_address();
    }
    return address->name != NULL;
}
