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
    MAX_OWED_BYTES = 256 << 20,
    /* Generous guesses at what HTTP/2 and TLS add to a message. */
    FRAMING_BYTES = 256,
    FRAMING_DIVISOR = 32,
    /* Receiving takes CPU time, so a process that has used none needs no audit. */
    REVIEW_US = 40 * 1000,
    AUDIT_AFTER_CPU_US = 20 * 1000,
};

struct connection {
    uint64_t cookie; /* 0: none. gRPC closes a descriptor unseen, and its number is used again. */
    uint64_t received_bytes;
    uint64_t owed_bytes;
    uint16_t account;
};

static struct {
    atomic_int port; /* 0 while the door is closed */

    pthread_mutex_t lock; /* newer releases of gRPC accept on threads of their own */
    int spare;            /* given up for a moment, to accept and close a connection */
    int descriptor_count; /* above the highest accepted */
    struct local_users *users;
    struct connection connections[MAX_DESCRIPTORS];
    atomic_int descriptors[UINT16_MAX + 1];  /* by account; read without the lock */
    atomic_bool is_admitted[UINT16_MAX + 1]; /* likewise */

    /* The door's thread's own. */
    uint64_t credit_bytes[UINT16_MAX + 1]; /* by account, since the last audit */
    int64_t review_us;
    int64_t audited_cpu_us;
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

static bool has_open_connection(uint16_t account)
{
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        const struct connection *connection = &sockets.connections[descriptor];
        if (connection->account == account && connection->cookie != 0 &&
            connection->cookie == cookie_of(descriptor)) {
            return true;
        }
    }
    return false;
}

/* False if it had to close the connection instead. */
static bool open_account(int descriptor)
{
    const uint16_t account = port_of(descriptor, getpeername);
    const bool is_admitted = local_users_admit(sockets.users, descriptor);
    if (is_admitted != sockets_is_admitted(account) && has_open_connection(account)) {
        close(descriptor);
        log_warn("gRPC turns a connection away: another user's comes from the same port");
        return false;
    }
    sockets.is_admitted[account] = is_admitted;
    sockets.connections[descriptor] =
        (struct connection){.cookie = cookie_of(descriptor), .account = account};
    sockets.descriptors[account] = descriptor;
    if (descriptor >= sockets.descriptor_count) {
        sockets.descriptor_count = descriptor + 1;
    }
    return true;
}

static void turn_away(int descriptor)
{
    close(descriptor);
    log_warn("gRPC turns a connection away: the process is short of file descriptors");
}

/* False if none was waiting, or even the spare did not help. */
static bool turn_away_with_spare(int listener)
{
    if (sockets.spare >= 0) {
        close(sockets.spare);
    }
    const int descriptor = kernel_accept(listener, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor >= 0) {
        turn_away(descriptor);
    }
    sockets.spare = open_spare();
    return descriptor >= 0;
}

/* A connection, or else -EINTR, on which gRPC tries again, or -EAGAIN, on which it waits. */
static int admit(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    const int descriptor = kernel_accept(listener, address, size, flags);
    if (descriptor >= 0 && has_room_for(descriptor)) {
        return open_account(descriptor) ? descriptor : -EINTR;
    }
    if (descriptor >= 0) {
        turn_away(descriptor);
        return -EINTR;
    }
    if (errno == EMFILE || errno == ENFILE) {
        return turn_away_with_spare(listener) ? -EINTR : -EAGAIN;
    }
    return errno == EINTR || errno == ECONNABORTED ? -EINTR : -EAGAIN;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
[[gnu::visibility("default")]] int accept4(int listener, struct sockaddr *address, socklen_t *size,
                                           int flags)
{
    const int port = atomic_load(&sockets.port);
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
    atomic_store(&sockets.port, port);
}

void sockets_close(void)
{
    atomic_store(&sockets.port, 0);
    if (sockets.spare >= 0) {
        close(sockets.spare);
    }
}

/* Auditing. */

uint16_t sockets_account_of(grpc_call *rpc)
{
    char *peer = grpc_call_get_peer(rpc);
    const char *colon = strrchr(peer, ':');
    const uint16_t port = colon != NULL ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
    gpr_free(peer);
    return port;
}

bool sockets_is_admitted(uint16_t account)
{
    return sockets.users->admits_all || sockets.is_admitted[account];
}

int sockets_descriptor_of(uint16_t account)
{
    return sockets.descriptors[account];
}

void sockets_credit(uint16_t account, grpc_byte_buffer *payload, const grpc_metadata_array *headers)
{
    size_t size = payload != NULL ? grpc_byte_buffer_length(payload) : 0;
    for (size_t i = 0; headers != NULL && i < headers->count; i++) {
        size += link_text(&headers->metadata[i].key).size;
        size += link_text(&headers->metadata[i].value).size;
    }
    sockets.credit_bytes[account] += size + size / FRAMING_DIVISOR + FRAMING_BYTES;
}

static void settle(int descriptor, struct connection *connection)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        *connection = (struct connection){.account = connection->account};
        return;
    }
    connection->owed_bytes += info.tcpi_bytes_received - connection->received_bytes;
    connection->received_bytes = info.tcpi_bytes_received;
    uint64_t *credit = &sockets.credit_bytes[connection->account];
    if (connection->owed_bytes > *credit && cookie_of(descriptor) != connection->cookie) {
        *connection = (struct connection){.account = connection->account};
    }
    const uint64_t paid = *credit < connection->owed_bytes ? *credit : connection->owed_bytes;
    connection->owed_bytes -= paid;
    *credit -= paid;
}

/* gRPC sees the connection fail, and frees what it held. */
static void cut(int descriptor, struct connection *connection)
{
    log_warn("gRPC cuts a connection that has sent %zu MiB of unfinished messages; a request may "
             "have 16 MiB",
             (size_t)(connection->owed_bytes >> 20));
    /* Since it was audited, gRPC may have closed it and the number gone to another socket. */
    const int held = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    const int target = held >= 0 ? held : descriptor;
    if (cookie_of(target) == connection->cookie) {
        /* Unlike shutdown, this resets it, so that nothing more is read. */
        const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        (void)!connect(target, &nowhere, sizeof nowhere);
    }
    if (held >= 0) {
        close(held);
    }
    *connection = (struct connection){0};
}

/* False if it had to cut one, and should run again. */
static bool audit(void)
{
    uint64_t owed_bytes = 0;
    int worst = 0;
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        struct connection *connection = &sockets.connections[descriptor];
        if (connection->cookie != 0) {
            settle(descriptor, connection);
        }
        owed_bytes += connection->owed_bytes;
        worst = connection->owed_bytes > sockets.connections[worst].owed_bytes ? descriptor : worst;
    }
    /* What is left over came from generous guesses, and must not hide a later message. */
    for (int descriptor = 0; descriptor < sockets.descriptor_count; descriptor++) {
        sockets.credit_bytes[sockets.connections[descriptor].account] = 0;
    }
    if (owed_bytes > MAX_OWED_BYTES) {
        cut(worst, &sockets.connections[worst]);
    }
    return owed_bytes <= MAX_OWED_BYTES;
}

int64_t sockets_review(int64_t now_us)
{
    if (now_us < sockets.review_us) {
        return sockets.review_us;
    }
    sockets.review_us = now_us + REVIEW_US;
    const int64_t cpu_us = clock_us(CLOCK_PROCESS_CPUTIME_ID);
    if (cpu_us >= sockets.audited_cpu_us + AUDIT_AFTER_CPU_US) {
        sockets.audited_cpu_us = cpu_us;
        pthread_mutex_lock(&sockets.lock);
        while (!audit()) {
        }
        pthread_mutex_unlock(&sockets.lock);
    }
    return sockets.review_us;
}
