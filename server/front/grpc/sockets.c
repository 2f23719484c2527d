#include "server/front/grpc/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <grpc/support/alloc.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/front/local_users.h"
#include "server/log/log.h"

enum {
    /* Twice what the other doors' connections can take, or they could shut this one. */
    MAX_DESCRIPTORS = 40960,
    /* Left for the database, the other doors and files. */
    RESERVED_DESCRIPTORS = 64,
    MAX_UNEXPLAINED_BYTES = 256 << 20,
    /* A message explains twice its size and this much: more than headers, HTTP/2 and TLS add. The
     * surplus makes up for calls that were cancelled midway. */
    HEADER_BYTES = 16 << 10,
    /* Receiving takes CPU time, so a process that has used none needs no check. */
    CHECK_GAP_US = 40 * 1000,
    CHECK_AFTER_CPU_US = 20 * 1000,
};

struct accepted_socket {
    uint64_t cookie; /* 0: none. gRPC closes a descriptor unseen, and its number is used again. */
    uint64_t explained_bytes; /* of all that it has received */
    uint16_t port;
};

static struct {
    atomic_int own_port; /* 0 while the door is closed */

    pthread_mutex_t lock; /* newer releases of gRPC accept on threads of their own */
    int spare;            /* given up for a moment, to accept and close a connection */
    int descriptor_count; /* above the highest accepted */
    struct local_users *users;
    struct accepted_socket accepted[MAX_DESCRIPTORS];
    atomic_int descriptors[UINT16_MAX + 1];  /* by port; read without the lock */
    atomic_bool is_admitted[UINT16_MAX + 1]; /* likewise */

    /* The door's thread's own. */
    uint64_t explained_bytes[UINT16_MAX + 1]; /* by port, since the last check */
    int64_t next_check_us;
    int64_t checked_cpu_us;
} sockets = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* `get` is getsockname or getpeername. 0 unless the socket is TCP's. */
static uint16_t port_of(int descriptor, __typeof__(getsockname) *get)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    socklen_t size = sizeof address;
    get(descriptor, &address.any, &size);
    if (address.any.sa_family == AF_INET6) {
        return ntohs(address.v6.sin6_port);
    }
    return address.any.sa_family == AF_INET ? ntohs(address.v4.sin_port) : 0;
}

/* Unique to a socket, or 0. */
static uint64_t cookie_of(int descriptor)
{
    uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    getsockopt(descriptor, SOL_SOCKET, SO_COOKIE, &cookie, &size);
    return cookie;
}

/* Accepting. */

static int kernel_accept(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    return (int)syscall(SYS_accept4, listener, address, size, flags);
}

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* The kernel gives the lowest free number, so all below `descriptor` are in use. */
static bool has_room_for(int descriptor)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t quarter = limit.rlim_cur / 4;
    const rlim_t reserved = quarter < RESERVED_DESCRIPTORS ? quarter : RESERVED_DESCRIPTORS;
    return descriptor < MAX_DESCRIPTORS && (rlim_t)descriptor + reserved < limit.rlim_cur;
}

static bool has_open_connection(uint16_t port)
{
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        const struct accepted_socket *other = &sockets.accepted[descriptor];
        if (other->port == port && other->cookie != 0 && other->cookie == cookie_of(descriptor)) {
            return true;
        }
    }
    return false;
}

/* NULL, or why the connection must be turned away. */
static const char *enrol(int descriptor)
{
    if (!has_room_for(descriptor)) {
        return "the process is short of file descriptors";
    }
    const uint16_t port = port_of(descriptor, getpeername);
    const bool is_admitted = local_users_admit(sockets.users, descriptor);
    if (is_admitted != sockets_is_admitted(port) && has_open_connection(port)) {
        return "another user's comes from the same port";
    }
    sockets.is_admitted[port] = is_admitted;
    sockets.descriptors[port] = descriptor;
    sockets.accepted[descriptor] =
        (struct accepted_socket){.cookie = cookie_of(descriptor), .port = port};
    if (descriptor >= sockets.descriptor_count) {
        sockets.descriptor_count = descriptor + 1;
    }
    return NULL;
}

/* False if none was waiting, or even the spare did not help. */
static bool turn_away_with_spare(int listener)
{
    if (sockets.spare >= 0) {
        close(sockets.spare);
    }
    const int descriptor = kernel_accept(listener, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor >= 0) {
        close(descriptor);
        log_warn("gRPC turns a connection away: the process is short of file descriptors");
    }
    sockets.spare = open_spare();
    return descriptor >= 0;
}

/* A connection, or else -EINTR, on which gRPC tries again, or -EAGAIN, on which it waits. */
static int admit(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    const int descriptor = kernel_accept(listener, address, size, flags);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
        return turn_away_with_spare(listener) ? -EINTR : -EAGAIN;
    }
    if (descriptor < 0) {
        return errno == EINTR || errno == ECONNABORTED ? -EINTR : -EAGAIN;
    }
    const char *refusal = enrol(descriptor);
    if (refusal == NULL) {
        return descriptor;
    }
    close(descriptor);
    log_warn("gRPC turns a connection away: %s", refusal);
    return -EINTR;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
[[gnu::visibility("default")]] int accept4(int listener, struct sockaddr *address, socklen_t *size,
                                           int flags)
{
    const int port = atomic_load(&sockets.own_port);
    if (port == 0 || port_of(listener, getsockname) != port) {
        return kernel_accept(listener, address, size, flags);
    }
    pthread_mutex_lock(&sockets.lock);
    const int result = admit(listener, address, size, flags);
    pthread_mutex_unlock(&sockets.lock);
    if (result < 0) {
        errno = -result;
        return -1;
    }
    return result;
}

void sockets_open(int port, struct local_users *users)
{
    sockets.spare = open_spare();
    sockets.users = users;
    atomic_store(&sockets.own_port, port);
}

void sockets_close(void)
{
    atomic_store(&sockets.own_port, 0);
    if (sockets.spare >= 0) {
        close(sockets.spare);
    }
}

uint16_t sockets_port_of(grpc_call *rpc)
{
    char *peer = grpc_call_get_peer(rpc);
    const char *colon = strrchr(peer, ':');
    const uint16_t port = colon != NULL ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
    gpr_free(peer);
    return port;
}

bool sockets_is_admitted(uint16_t port)
{
    return sockets.users->admits_all || sockets.is_admitted[port];
}

int sockets_descriptor_of(uint16_t port)
{
    return sockets.descriptors[port];
}

/* Huge messages. */

void sockets_note_arrival(uint16_t port, grpc_byte_buffer *payload)
{
    const size_t size = payload != NULL ? grpc_byte_buffer_length(payload) : 0;
    sockets.explained_bytes[port] += 2 * size + HEADER_BYTES;
}

/* gRPC sees the connection fail, and frees what it held. */
static void reset(int descriptor, uint64_t cookie)
{
    /* gRPC may close it at any moment, and the number go to another socket. */
    const int held = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    const int target = held >= 0 ? held : descriptor;
    if (cookie_of(target) == cookie) {
        log_warn("gRPC resets a connection that has sent %d MiB of unfinished messages; a request "
                 "may have 16 MiB",
                 MAX_UNEXPLAINED_BYTES >> 20);
        /* Unlike shutdown, this resets it, so that nothing more is read. */
        const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        (void)!connect(target, &nowhere, sizeof nowhere);
    }
    if (held >= 0) {
        close(held);
    }
}

static void check(int descriptor, struct accepted_socket *socket)
{
    struct tcp_info info = {0};
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0) {
        socket->cookie = 0;
        return;
    }
    socket->explained_bytes += sockets.explained_bytes[socket->port];
    if (socket->explained_bytes > info.tcpi_bytes_received) {
        socket->explained_bytes = info.tcpi_bytes_received; /* or it would hide a later message */
    } else if (info.tcpi_bytes_received - socket->explained_bytes > MAX_UNEXPLAINED_BYTES) {
        reset(descriptor, socket->cookie);
        socket->cookie = 0;
    }
}

static void check_all(void)
{
    pthread_mutex_lock(&sockets.lock);
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        if (sockets.accepted[descriptor].cookie != 0) {
            check(descriptor, &sockets.accepted[descriptor]);
        }
    }
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        sockets.explained_bytes[sockets.accepted[descriptor].port] = 0;
    }
    pthread_mutex_unlock(&sockets.lock);
}

int64_t sockets_reset_huge_senders(int64_t now_us)
{
    if (now_us >= sockets.next_check_us) {
        sockets.next_check_us = now_us + CHECK_GAP_US;
        const int64_t cpu_us = clock_us(CLOCK_PROCESS_CPUTIME_ID);
        if (cpu_us >= sockets.checked_cpu_us + CHECK_AFTER_CPU_US) {
            sockets.checked_cpu_us = cpu_us;
            check_all();
        }
    }
    return sockets.next_check_us;
}
