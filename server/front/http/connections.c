#include "server/front/http/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/core/memory.h"
#include "server/front/http/tls.h"
#include "server/ops/log.h"

enum {
    MAX_CONNECTIONS = 16384,
    IDLE_MS = 75000, /* longer than the usual load balancer's minute, so that it closes first */
    STALL_MS = 10000,
    STALL_BYTES = 16 << 10, /* moving less than this in STALL_MS is a stall */
    SWEEP_MS = 1000,
    SWEEP_WITH_CALLS_MS = 50,
    LINGER_SLEEP_MS = 1,
    DRAIN_BYTES = 1 << 20,
};

struct connection {
    struct list link;
    struct connections *connections;
    int fd;
    gnutls_session_t session; /* NULL without TLS */
    struct keyring *keyring;
    struct list handshake_link;
    bool is_handshaking;
    bool is_parked;       /* suspended until its handshake can go on */
    bool is_watched;      /* in the door's epoll set */
    bool is_draining;     /* libmicrohttpd is done with it, and `fd` is our own */
    int64_t since_ms;     /* when a sweep first saw this phase, or last saw it move */
    uint64_t moved_bytes; /* in both directions, as of about then; 0 until a sweep asks */
    struct exchange exchange;
};

static void watch(struct connection *connection, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = connection};
    connection->is_watched =
        epoll_ctl(connection->connections->epoll_fd, EPOLL_CTL_ADD, connection->fd, &event) == 0;
}

static void unwatch(struct connection *connection)
{
    if (connection->is_watched) {
        epoll_ctl(connection->connections->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
        connection->is_watched = false;
    }
}

static void connection_free(struct connection *connection)
{
    unwatch(connection);
    if (connection->is_draining) {
        close(connection->fd);
    }
    list_remove(&connection->link);
    connection->connections->count--;
    free(connection);
}

/* Up to a tenth early, so that connections which came together do not all leave together. */
static int64_t choose_retirement(const struct connections *connections, int fd)
{
    const int64_t age_ms = connections->max_age_ms;
    return age_ms > 0 ? connections->service->now_ms + age_ms - age_ms * (fd % 100) / 1000
                      : INT64_MAX;
}

static void begin_handshake(struct connection *connection)
{
    struct connections *connections = connection->connections;
    connection->session =
        MHD_get_connection_info(connection->exchange.connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
            ->tls_session;
    connection->keyring = tls_adopt(connections->tls, connection->session);
    connection->is_handshaking = true;
    list_append(&connections->handshaking, &connection->handshake_link);
}

static void end_handshake(struct connection *connection)
{
    if (connection->is_handshaking) {
        connection->is_handshaking = false;
        list_remove(&connection->handshake_link);
        connection->exchange.lacks_certificate =
            tls_lacks_certificate(connection->connections->tls, connection->session);
    }
}

/* libmicrohttpd would try an unfinished handshake at every turn, and so never let us sleep. */
static void park(struct connection *connection)
{
    const bool waits_to_write = gnutls_record_get_direction(connection->session) == 1;
    watch(connection, waits_to_write ? EPOLLOUT : EPOLLIN);
    if (connection->is_watched) {
        connection->is_parked = true;
        list_remove(&connection->handshake_link);
        MHD_suspend_connection(connection->exchange.connection);
    }
}

static void unpark(struct connection *connection)
{
    unwatch(connection);
    connection->is_parked = false;
    list_append(&connection->connections->handshaking, &connection->handshake_link);
    MHD_resume_connection(connection->exchange.connection);
}

static void review_handshakes(struct connections *connections)
{
    LIST_EACH (link, &connections->handshaking) {
        struct connection *connection = CONTAINER_OF(link, struct connection, handshake_link);
        if (tls_is_established(connection->session)) {
            end_handshake(connection);
        } else {
            park(connection);
        }
    }
}

static struct connection *connection_new(struct connections *connections,
                                         struct MHD_Connection *handle)
{
    struct connection *connection = memory_new(1, sizeof *connection);
    *connection = (struct connection){
        .connections = connections,
        .fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .exchange = {.service = connections->service, .connection = handle, .has_advanced = true},
    };
    connection->exchange.retire_ms = choose_retirement(connections, connection->fd);
    if (connections->tls != NULL) {
        begin_handshake(connection);
    }
    list_append(&connections->all, &connection->link);
    connections->count++;
    return connection;
}

/* Closing a socket with input unread resets it, and the client would never see its refusal. */
static void connection_release(struct connection *connection)
{
    unwatch(connection);
    end_handshake(connection);
    keyring_release(connection->keyring);
    exchange_free(&connection->exchange);
    if (connection->exchange.has_unread_body) {
        connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
        connection->is_draining = connection->fd >= 0;
    }
    if (connection->is_draining) {
        watch(connection, EPOLLIN);
    } else {
        connection_free(connection);
    }
}

void connection_notice(struct connection *connection)
{
    if (connection->is_parked) {
        unpark(connection);
        return;
    }
    if (!connection->is_draining) {
        exchange_cancel(&connection->exchange);
        return;
    }
    static char ignored[DRAIN_BYTES]; /* with MSG_TRUNC it is never touched */
    const ssize_t size = recv(connection->fd, ignored, sizeof ignored, MSG_TRUNC | MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        connection_free(connection);
    }
}

static uint64_t count_moved_bytes(const struct connection *connection)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}

/* libmicrohttpd learns of it as of any hang-up. */
static void cut(const struct connection *connection)
{
    shutdown(connection->fd, SHUT_RDWR);
}

static void judge_transfer(struct connection *connection, int64_t now_ms)
{
    if (now_ms - connection->since_ms >= STALL_MS) {
        const uint64_t moved_bytes = count_moved_bytes(connection);
        if (moved_bytes - connection->moved_bytes < STALL_BYTES) {
            log_warn("HTTP closes a connection whose client has stalled");
            cut(connection);
        }
        connection->since_ms = now_ms;
        connection->moved_bytes = moved_bytes;
    } else if (connection->moved_bytes == 0) {
        connection->moved_bytes = count_moved_bytes(connection);
    }
}

/* Sweeps keep all the time, so a request that ends between two of them pays for no timer. */
static void sweep_connection(struct connection *connection, int64_t now_ms)
{
    struct exchange *exchange = &connection->exchange;
    const int64_t age_ms = now_ms - connection->since_ms;
    if (exchange->has_advanced) {
        exchange->has_advanced = false;
        connection->since_ms = now_ms;
        connection->moved_bytes = 0;
    } else if (connection->is_draining) {
        if (age_ms >= STALL_MS) {
            connection_free(connection);
        }
    } else if (exchange->call != NULL) {
        if (!connection->is_watched) {
            watch(connection, EPOLLRDHUP | EPOLLONESHOT);
        }
    } else if (exchange->phase == PHASE_IDLE) {
        if (age_ms >= (connection->is_handshaking ? STALL_MS : IDLE_MS)) {
            cut(connection);
        }
    } else {
        judge_transfer(connection, now_ms);
    }
}

/* Gives the time until the next sweep. */
static int sweep_if_due(struct connections *connections, int64_t now_ms)
{
    const int period_ms = connections->service->call_count > 0 ? SWEEP_WITH_CALLS_MS : SWEEP_MS;
    if (now_ms - connections->swept_ms >= period_ms) {
        connections->swept_ms = now_ms;
        LIST_EACH (link, &connections->all) {
            sweep_connection(CONTAINER_OF(link, struct connection, link), now_ms);
        }
    }
    return connections->count > 0 ? (int)(connections->swept_ms + period_ms - now_ms) : -1;
}

int connections_turn(struct connections *connections, int64_t now_ms)
{
    struct service *service = connections->service;
    service->made_progress = false;
    MHD_run(connections->daemon);
    review_handshakes(connections);
    const int until_sweep_ms = sweep_if_due(connections, now_ms);
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    if (MHD_get_timeout(connections->daemon, &timeout_ms) == MHD_NO || timeout_ms > 0) {
        return until_sweep_ms;
    }
    /* libmicrohttpd takes a lingering exchange for work to do. If nothing else moved, it is not. */
    return service->lingering_count > 0 && !service->made_progress ? LINGER_SLEEP_MS : 0;
}

static void on_connection(void *connections, struct MHD_Connection *handle, void **connection,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *connection = connection_new(connections, handle);
    } else {
        connection_release(*connection);
    }
}

static void *on_request_line([[maybe_unused]] void *context, [[maybe_unused]] const char *target,
                             struct MHD_Connection *handle)
{
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    unwatch(connection);
    end_handshake(connection);
    exchange_begin(&connection->exchange);
    return &connection->exchange;
}

static enum MHD_Result on_request([[maybe_unused]] void *context,
                                  [[maybe_unused]] struct MHD_Connection *handle, const char *path,
                                  const char *method, [[maybe_unused]] const char *version,
                                  const char *upload, size_t *upload_size, void **exchange)
{
    const struct carpool_text piece = {upload, *upload_size};
    *upload_size = 0;
    return exchange_continue(*exchange, method, path, piece) ? MHD_YES : MHD_NO;
}

static void on_request_end([[maybe_unused]] void *context,
                           [[maybe_unused]] struct MHD_Connection *handle, void **exchange,
                           [[maybe_unused]] enum MHD_RequestTerminationCode reason)
{
    if (*exchange != NULL) {
        exchange_end(*exchange);
    }
}

/* Decoding the whole path would turn %2F into a separator, and end a key at %00. */
static size_t leave_encoded([[maybe_unused]] void *context,
                            [[maybe_unused]] struct MHD_Connection *handle, char *text)
{
    return strlen(text);
}

/* libmicrohttpd insists on a source of certificates, though tls_adopt gives each session its own.
 */
static int offer_no_certificate(void)
{
    return -1;
}

/* A quarter of the descriptors stays free for the database and the other doors. */
static size_t choose_limit(void)
{
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t share = files.rlim_cur / 4 * 3;
    return share < MAX_CONNECTIONS ? share : MAX_CONNECTIONS;
}

int connections_open(struct connections *connections)
{
    const unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                           MHD_USE_SUPPRESS_DATE_NO_CLOCK |
                           (connections->tls != NULL ? MHD_USE_TLS : 0);
    struct MHD_OptionItem tls_options[] = {
        {connections->tls != NULL ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0,
         offer_no_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_HEAD_BYTES, NULL},
        {MHD_OPTION_STRICT_FOR_CLIENT, 1, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, connections},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_request_line, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, NULL},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_encoded, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    list_init(&connections->all);
    list_init(&connections->handshaking);
    connections->limit = choose_limit();
    connections->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_ARRAY,
                                           options, MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);
    if (connections->daemon == NULL) {
        return -1;
    }
    return MHD_get_daemon_info(connections->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

void connections_add(struct connections *connections, int fd, const struct sockaddr *peer,
                     socklen_t peer_size)
{
    if (connections->count >= connections->limit) {
        log_warn("HTTP refuses a connection: it has %zu, its limit", connections->count);
        close(fd);
    } else if (MHD_add_connection(connections->daemon, fd, peer, peer_size) == MHD_NO) {
        log_warn("HTTP drops a new connection: %s", strerror(errno));
    }
}

void connections_close(struct connections *connections)
{
    if (connections->daemon == NULL) {
        return;
    }
    LIST_EACH (link, &connections->all) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (connection->is_parked) {
            unpark(connection);
        } else if (connection->exchange.phase == PHASE_SUSPENDED) {
            MHD_resume_connection(connection->exchange.connection);
        }
    }
    MHD_stop_daemon(connections->daemon);
    connections->daemon = NULL;
    LIST_EACH (link, &connections->all) {
        connection_free(CONTAINER_OF(link, struct connection, link));
    }
}
