#include "server/front/shm/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/front/shm/connection.h"
#include "server/log/log.h"
#include "shm/handshake.h"
#include "shm/socket_path.h"

enum {
    MAX_CLIENTS = 4096,
    ACCEPTS_PER_TURN = 16,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
};

static const struct timeval ACCEPT_PAUSE = {.tv_usec = 100000};

struct shm_listener {
    struct shm_clients *clients;
    struct sockaddr_un address;
    uint32_t mode;
    int socket;
    struct stat file; /* the socket's, once it is ours */
    struct event *readable;
    struct event *pause;
    bool has_warned; /* that accepting fails, and it has not worked since */
};

static bool has_further_group(int socket, gid_t group)
{
    gid_t *groups = memory_new(NGROUPS_MAX, sizeof *groups);
    socklen_t size = NGROUPS_MAX * sizeof *groups;
    bool found = false;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0) {
        for (size_t i = 0; i < size / sizeof *groups && !found; i++) {
            found = groups[i] == group;
        }
    }
    free(groups);
    return found;
}

/* The file's permissions say the same, but they can be changed behind our back. */
static bool is_admitted(const struct shm_listener *listener, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return false;
    }
    if (peer.uid == 0 || peer.uid == geteuid() || (listener->mode & S_IWOTH) != 0) {
        return true;
    }
    const gid_t group = listener->file.st_gid;
    return (listener->mode & S_IWGRP) != 0 &&
           (peer.gid == group || has_further_group(socket, group));
}

/* Half of the process's descriptors are left for the database and the other doors. */
static size_t max_clients(void)
{
    struct rlimit files;
    const bool is_tight = getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur / 2 < MAX_CLIENTS;
    return is_tight ? files.rlim_cur / 2 : MAX_CLIENTS;
}

static void admit(const struct shm_listener *listener, int socket)
{
    if (!is_admitted(listener, socket)) {
        log_warn("refused a shared-memory client whose user shm_mode %04o does not admit",
                 listener->mode);
        handshake_send(socket, VERDICT_DENIED, -1);
    } else if (listener->clients->count >= max_clients()) {
        log_warn("refused a shared-memory client: %zu are attached, and the most is %d or half the "
                 "limit on open files",
                 listener->clients->count, MAX_CLIENTS);
        handshake_send(socket, VERDICT_FULL, -1);
    } else {
        shm_connection_accept(listener->clients, socket);
        return;
    }
    close(socket);
}

/* Without descriptors the socket stays readable, and the engine would never sleep. */
static void pause_accepting(struct shm_listener *listener)
{
    if (!listener->has_warned) {
        log_warn("cannot accept a shared-memory client for now: %s", strerror(errno));
        listener->has_warned = true;
    }
    event_del(listener->readable);
    evtimer_add(listener->pause, &ACCEPT_PAUSE);
}

static void on_pause_over([[maybe_unused]] int none, [[maybe_unused]] short what, void *argument)
{
    const struct shm_listener *listener = argument;
    event_add(listener->readable, NULL);
}

static void on_readable(int listening, [[maybe_unused]] short what, void *argument)
{
    struct shm_listener *listener = argument;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        const int socket = accept4(listening, NULL, NULL, SOCKET_FLAGS);
        if (socket < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
                pause_accepting(listener);
            }
            return;
        }
        listener->has_warned = false;
        admit(listener, socket);
    }
}

/* Here and below, a returned text says what went wrong, and NULL that nothing did. */
static const char *remove_if_stale(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0) {
        return NULL;
    }
    if (!S_ISSOCK(file.st_mode)) {
        return "a file that is not a socket is in the way";
    }
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (probe < 0) {
        return strerror(errno);
    }
    const bool connected = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0;
    const int failure = errno;
    close(probe);
    if (connected || failure == EAGAIN) {
        return "another server listens there; stop it, or choose another path";
    }
    if (failure != ECONNREFUSED) {
        return strerror(failure);
    }
    return unlink(address->sun_path) == 0 ? NULL : strerror(errno);
}

/* Nobody can connect before `listen`, so the mode is in force from the first client on. */
static const char *bind_and_listen(struct shm_listener *listener)
{
    const struct sockaddr_un *address = &listener->address;
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    const bool listens =
        listener->socket >= 0 &&
        bind(listener->socket, (const struct sockaddr *)address, sizeof *address) == 0 &&
        lstat(address->sun_path, &listener->file) == 0 &&
        chmod(address->sun_path, listener->mode) == 0 && listen(listener->socket, SOMAXCONN) == 0;
    return listens ? NULL : strerror(errno);
}

static const char *claim(struct shm_listener *listener, const char *path)
{
    const char *problem = socket_path_resolve(path, SOCKET_USE_LISTEN, &listener->address);
    if (problem == NULL) {
        problem = remove_if_stale(&listener->address);
    }
    return problem == NULL ? bind_and_listen(listener) : problem;
}

struct shm_listener *shm_listener_open(struct shm_clients *clients, const char *path, uint32_t mode,
                                       char **error)
{
    struct shm_listener *listener = memory_new(1, sizeof *listener);
    *listener = (struct shm_listener){.clients = clients, .mode = mode, .socket = -1};
    const char *problem = claim(listener, path);
    if (problem != NULL) {
        *error = memory_printf("shared memory cannot listen on %s: %s", path, problem);
        shm_listener_close(listener);
        return NULL;
    }
    struct event_base *events = engine_events(clients->engine);
    listener->readable =
        event_new(events, listener->socket, EV_READ | EV_PERSIST, on_readable, listener);
    listener->pause = evtimer_new(events, on_pause_over, listener);
    memory_require(listener->readable != NULL && listener->pause != NULL &&
                   event_add(listener->readable, NULL) == 0);
    return listener;
}

static void remove_own_file(const struct shm_listener *listener)
{
    struct stat file;
    if (lstat(listener->address.sun_path, &file) == 0 && file.st_dev == listener->file.st_dev &&
        file.st_ino == listener->file.st_ino) {
        unlink(listener->address.sun_path);
    }
}

void shm_listener_close(struct shm_listener *listener)
{
    if (listener == NULL) {
        return;
    }
    if (listener->readable != NULL) {
        event_free(listener->readable);
        event_free(listener->pause);
    }
    if (listener->socket >= 0) {
        remove_own_file(listener);
        close(listener->socket);
    }
    free(listener);
}
