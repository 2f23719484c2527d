#include "server/front/http/net/socket.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

/* A short read has emptied the socket, which spares the recv that would say so. Only an end that
 * came with those bytes has no event of its own. */
static ssize_t pull(void *context, void *data, size_t size)
{
    struct http_socket *socket = context;
    const ssize_t got = recv(socket->fd, data, size, 0);
    socket->may_read = got == (ssize_t)size || (got > 0 && socket->has_hung_up);
    return got;
}

static ssize_t push(void *context, const void *data, size_t size)
{
    const struct http_socket *socket = context;
    return send(socket->fd, data, size, MSG_NOSIGNAL);
}

static ssize_t judge_plain(ssize_t result)
{
    if (result > 0) {
        return result;
    }
    return result < 0 && errno == EAGAIN ? SOCKET_WAITS : SOCKET_ENDED;
}

static ssize_t judge_tls(ssize_t result)
{
    if (result > 0) {
        return result;
    }
    return result == GNUTLS_E_AGAIN ? SOCKET_WAITS : SOCKET_ENDED;
}

void socket_open(struct http_socket *socket, int fd, struct tls *tls)
{
    *socket = (struct http_socket){.fd = fd, .is_handshaking = tls != NULL};
    if (tls != NULL) {
        socket->tls = tls_begin(tls);
        gnutls_transport_set_ptr(socket->tls.session, socket);
        gnutls_transport_set_pull_function(socket->tls.session, pull);
        gnutls_transport_set_push_function(socket->tls.session, push);
    }
}

/* Even room to write may be what a handshake waits for. */
void socket_notice(struct http_socket *socket, uint32_t events)
{
    socket->may_read = true;
    socket->has_hung_up = socket->has_hung_up || (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
}

static ssize_t receive_tls(struct http_socket *socket, char *data, size_t size)
{
    if (socket->is_handshaking) {
        const int result = gnutls_handshake(socket->tls.session);
        if (result != GNUTLS_E_SUCCESS) {
            return result;
        }
        socket->is_handshaking = false;
        socket->lacks_certificate = tls_lacks_certificate(&socket->tls);
    }
    return gnutls_record_recv(socket->tls.session, data, size);
}

ssize_t socket_receive(struct http_socket *socket, char *data, size_t size)
{
    if (socket->tls.session == NULL) {
        return judge_plain(pull(socket, data, size));
    }
    const ssize_t result = judge_tls(receive_tls(socket, data, size));
    const bool waits_to_write =
        result == SOCKET_WAITS && gnutls_record_get_direction(socket->tls.session) == 1;
    socket->may_read = socket->may_read && !waits_to_write;
    return result;
}

ssize_t socket_send(struct http_socket *socket, struct carpool_text bytes)
{
    return socket->tls.session == NULL
               ? judge_plain(push(socket, bytes.data, bytes.size))
               : judge_tls(gnutls_record_send(socket->tls.session, bytes.data, bytes.size));
}

void socket_finish(struct http_socket *socket)
{
    if (socket->tls.session != NULL) {
        gnutls_bye(socket->tls.session, GNUTLS_SHUT_WR);
        tls_end(&socket->tls);
    }
    shutdown(socket->fd, SHUT_WR);
}

void socket_close(struct http_socket *socket)
{
    tls_end(&socket->tls);
    close(socket->fd);
}
