#include "shm/socket_path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct folder {
    char path[sizeof "/tmp/carpool-4294967295"];
};

static struct folder fallback_folder(void)
{
    struct folder folder;
    (void)snprintf(folder.path, sizeof folder.path, "/tmp/carpool-%u", geteuid());
    return folder;
}

char *socket_path_default(void)
{
    const struct folder fallback = fallback_folder();
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    /* The XDG specification says to ignore a relative path. */
    const char *folder = runtime != NULL && runtime[0] == '/' ? runtime : fallback.path;
    char *path = NULL;
    return asprintf(&path, "%s/carpool.sock", folder) < 0 ? NULL : path;
}

const char *socket_folder_check(const char *folder, enum socket_use use)
{
    if (use == SOCKET_USE_LISTEN && mkdir(folder, S_IRWXU) != 0 && errno != EEXIST) {
        return strerror(errno);
    }
    struct stat status;
    if (lstat(folder, &status) != 0) {
        return strerror(errno);
    }
    if (!S_ISDIR(status.st_mode)) {
        return "its folder is a link or a file";
    }
    if (status.st_uid != geteuid()) {
        return "its folder belongs to another user";
    }
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        return "its folder is open to other users, and must have mode 0700";
    }
    return NULL;
}

const char *socket_path_resolve(const char *path, enum socket_use use, struct sockaddr_un *address)
{
    const size_t size = strlen(path);
    if (size == 0 || size >= sizeof address->sun_path) {
        return "a socket's path must be 1 to 107 bytes long";
    }
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, size + 1);

    const struct folder fallback = fallback_folder();
    const size_t prefix = strlen(fallback.path);
    const bool in_fallback = strncmp(path, fallback.path, prefix) == 0 && path[prefix] == '/';
    return in_fallback ? socket_folder_check(fallback.path, use) : NULL;
}
