#include "server/front/http/connections.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/front/http/net/socket.h"
#include "server/log/log.h"

enum {
    MAX_CONNECTIONS = 16384,
    REVIEW_MS = 1000,
    /* A client that closes only its sending half still gets an answer that takes less. */
    HANG_UP_GRACE_MS = 50,
    STEPS_PER_TURN = 16,
    /* Beyond a body whose size is known, so it bounds what a connection holds unparsed. */
    READ_AHEAD_BYTES = SOCKET_RECORD_BYTES,
    MAX_READ_BYTES = 128 << 10,
    IDLE_MS = 75000, /* longer than the usual load balancer's minute, so that it closes first */
    STALL_MS = 10000,
    STALL_BYTES = 16 << 10, /* moving less than this in STALL_MS is a stall */
};

struct http_connection {
    struct list link;       /* among all */
    struct list ready_link; /* among those that have something to do now */
    struct http_socket socket;
    struct exchange exchange;
    struct buffer ahead;          /* what arrived behind the request in hand */
    struct carpool_text unparsed; /* the rest of that */
    int64_t measured_ms;
    uint64_t moved_bytes; /* in both directions, as of then */
};

enum progress {
    PROGRESS_GOES_ON, /* it could do more at once */
    PROGRESS_WAITS,   /* for an event on its socket, or for the engine */
    PROGRESS_ENDED,   /* free it */
};

static enum progress send_output(struct http_connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    const ssize_t size = socket_send(&connection->socket, exchange->output.unsent);
    if (size <= 0) {
        return size == SOCKET_WAITS ? PROGRESS_WAITS : PROGRESS_ENDED;
    }
    exchange_sent(exchange, (size_t)size);
    if (exchange->phase == PHASE_OVER) {
        socket_finish(&connection->socket);
    }
    return PROGRESS_GOES_ON;
}

static enum progress parse_ahead(struct http_connection *connection)
{
    exchange_take(&connection->exchange, &connection->unparsed);
    if (connection->unparsed.size == 0) {
        buffer_free(&connection->ahead);
    }
    return PROGRESS_GOES_ON;
}

static void parse(struct http_connection *connection, struct carpool_text input)
{
    connection->exchange.lacks_certificate = connection->socket.lacks_certificate;
    exchange_take(&connection->exchange, &input);
    if (input.size > 0 && !connection->exchange.is_last) {
        buffer_append(&connection->ahead, input.data, input.size);
        memory_require(!connection->ahead.failed);
        connection->unparsed = buffer_text(&connection->ahead);
    }
}

/* After the last reply it goes on reading, and drops what comes: to close a socket with input
 * unread resets it, and the client would never see that reply. */
static enum progress receive_input(struct http_connection *connection)
{
    char input[MAX_READ_BYTES];
    const uint64_t awaited = parser_awaited_bytes(&connection->exchange.parser);
    const size_t room =
        awaited < sizeof input - READ_AHEAD_BYTES ? awaited + READ_AHEAD_BYTES : sizeof input;
    const ssize_t size = socket_receive(&connection->socket, input, room);
    if (size > 0 && connection->exchange.phase != PHASE_OVER) {
        parse(connection, (struct carpool_text){input, (size_t)size});
    }
    return size == SOCKET_ENDED ? PROGRESS_ENDED : PROGRESS_GOES_ON;
}

/* The next request is not looked at until the last one's reply has left. */
static enum progress step(struct http_connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    if (exchange->output.unsent.size > 0) {
        return send_output(connection);
    }
    if (exchange->phase == PHASE_CALLING) {
        return PROGRESS_WAITS;
    }
    if (connection->unparsed.size > 0 && exchange->phase != PHASE_OVER) {
        return parse_ahead(connection);
    }
    return connection->socket.may_read ? receive_input(connection) : PROGRESS_WAITS;
}

/* Whether a call waits for a client that has hung up. */
static bool is_deserted(const struct http_connection *connection)
{
    return connection->exchange.phase == PHASE_CALLING && connection->socket.has_hung_up;
}

/* What we have sent says little, since the kernel's buffer can hide a slow reader for minutes. */
static void measure(struct http_connection *connection, int64_t now_ms)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(connection->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    connection->moved_bytes = info.tcpi_bytes_acked + info.tcpi_bytes_received;
    connection->measured_ms = now_ms;
}

static bool keeps_moving(struct http_connection *connection, int64_t now_ms)
{
    const uint64_t moved_before = connection->moved_bytes;
    if (connection->measured_ms < connection->exchange.since_ms) {
        measure(connection, now_ms);
    } else if (now_ms - connection->measured_ms >= STALL_MS) {
        measure(connection, now_ms);
        if (connection->moved_bytes - moved_before < STALL_BYTES) {
            log_warn("HTTP closes a connection whose client has stalled");
            return false;
        }
    }
    return true;
}

/* About once a second, so that a request pays for no timer. Cancels a deserted call once its grace
 * is over. False if the client has stalled, or idled too long. */
static bool is_alive(struct http_connection *connection, int64_t now_ms)
{
    const int64_t age_ms = now_ms - connection->exchange.since_ms;
    switch (connection->exchange.phase) {
    case PHASE_IDLE:
        return age_ms < (connection->socket.is_handshaking ? STALL_MS : IDLE_MS);
    case PHASE_CALLING:
        if (is_deserted(connection) && age_ms >= HANG_UP_GRACE_MS) {
            exchange_cancel(&connection->exchange);
        }
        return true;
    case PHASE_OVER:
        return age_ms < STALL_MS;
    default:
        return keeps_moving(connection, now_ms);
    }
}

/* A quarter of the descriptors stays free for the database and the other doors. */
void connections_open(struct http_connections *connections)
{
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t share = files.rlim_cur / 4 * 3;
    connections->limit = share < MAX_CONNECTIONS ? share : MAX_CONNECTIONS;
    list_init(&connections->all);
    list_init(&connections->ready);
}

/* Up to a tenth early, so that connections which came together do not all leave together. */
static int64_t choose_retirement(const struct http_connections *connections, int fd)
{
    const int64_t age_ms = connections->max_age_ms;
    return age_ms > 0 ? connections->service->now_ms + age_ms - age_ms * (fd % 100) / 1000
                      : INT64_MAX;
}

/* A forked child may still hold the socket, and that would keep it in the epoll set. */
static void drop(struct http_connections *connections, struct http_connection *connection)
{
    epoll_ctl(connections->epoll_fd, EPOLL_CTL_DEL, connection->socket.fd, NULL);
    list_remove(&connection->link);
    list_remove(&connection->ready_link);
    exchange_close(&connection->exchange);
    socket_close(&connection->socket);
    buffer_free(&connection->ahead);
    free(connection);
    connections->count--;
}

void connections_add(struct http_connections *connections, int fd)
{
    if (connections->count >= connections->limit) {
        log_warn("HTTP refuses a connection: it has %zu, its limit", connections->count);
        close(fd);
        return;
    }
    struct http_connection *connection = memory_new(1, sizeof *connection);
    list_init(&connection->ready_link);
    socket_open(&connection->socket, fd, connections->tls);
    exchange_open(&connection->exchange, connections->service, choose_retirement(connections, fd));
    connection->exchange.is_other_user = !local_users_admit(&connections->users, fd);
    list_append(&connections->all, &connection->link);
    connections->count++;
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = connection}};
    if (epoll_ctl(connections->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        log_warn("HTTP drops a new connection: %s", strerror(errno));
        drop(connections, connection);
    }
}

static void make_ready(struct http_connections *connections, struct http_connection *connection)
{
    list_remove(&connection->ready_link);
    list_append(&connections->ready, &connection->ready_link);
}

void connections_notice(struct http_connections *connections, struct http_connection *connection,
                        uint32_t events)
{
    socket_notice(&connection->socket, events);
    make_ready(connections, connection);
}

static void review_soon_if_deserted(struct http_connections *connections,
                                    const struct http_connection *connection)
{
    const int64_t soon_ms = connections->service->now_ms + HANG_UP_GRACE_MS;
    if (is_deserted(connection) && soon_ms < connections->review_ms) {
        connections->review_ms = soon_ms;
    }
}

/* Does a fair share of what it can without blocking. */
static void advance(struct http_connections *connections, struct http_connection *connection)
{
    list_remove(&connection->ready_link);
    enum progress progress = PROGRESS_GOES_ON;
    for (int i = 0; i < STEPS_PER_TURN && progress == PROGRESS_GOES_ON; i++) {
        progress = step(connection);
    }
    switch (progress) {
    case PROGRESS_GOES_ON:
        make_ready(connections, connection);
        break;
    case PROGRESS_WAITS:
        review_soon_if_deserted(connections, connection);
        break;
    case PROGRESS_ENDED:
        drop(connections, connection);
        break;
    }
}

/* One that becomes ready again waits for the next turn. */
static void advance_ready(struct http_connections *connections)
{
    struct list due;
    list_init(&due);
    list_splice(&due, &connections->ready);
    LIST_EACH (link, &due) {
        advance(connections, CONTAINER_OF(link, struct http_connection, ready_link));
    }
}

static void advance_answered(struct http_connections *connections)
{
    struct exchange *exchange = NULL;
    while ((exchange = service_collect(connections->service)) != NULL) {
        advance(connections, CONTAINER_OF(exchange, struct http_connection, exchange));
    }
}

static void review(struct http_connections *connections, int64_t now_ms)
{
    connections->review_ms = now_ms + REVIEW_MS;
    LIST_EACH (link, &connections->all) {
        struct http_connection *connection = CONTAINER_OF(link, struct http_connection, link);
        if (is_alive(connection, now_ms)) {
            review_soon_if_deserted(connections, connection);
        } else {
            drop(connections, connection);
        }
    }
}

int connections_turn(struct http_connections *connections)
{
    const struct http_service *service = connections->service;
    advance_answered(connections);
    advance_ready(connections);
    if (service->now_ms >= connections->review_ms) {
        review(connections, service->now_ms);
    }
    handover_flush(service->handover);
    if (!list_is_empty(&connections->ready)) {
        return 0;
    }
    return connections->count > 0 ? (int)(connections->review_ms - service->now_ms) : -1;
}

void connections_close(struct http_connections *connections)
{
    LIST_EACH (link, &connections->all) {
        drop(connections, CONTAINER_OF(link, struct http_connection, link));
    }
    handover_flush(connections->service->handover);
    advance_answered(connections);
}
