#include "server/front/http/stream.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

/* A short read has emptied the socket, which spares the recv that would say so. Only an end that
 * came with those bytes has no event of its own. */
static ssize_t pull(void *context, void *data, size_t size)
{
    struct stream *stream = context;
    const ssize_t got = recv(stream->fd, data, size, 0);
    stream->may_read = got == (ssize_t)size || (got > 0 && stream->has_hung_up);
    return got;
}

static ssize_t push(void *context, const void *data, size_t size)
{
    const struct stream *stream = context;
    return send(stream->fd, data, size, MSG_NOSIGNAL);
}

static ssize_t judge_plain(ssize_t result)
{
    if (result > 0) {
        return result;
    }
    return result < 0 && errno == EAGAIN ? STREAM_WAITS : STREAM_ENDED;
}

static ssize_t judge_tls(ssize_t result)
{
    if (result > 0) {
        return result;
    }
    return result == GNUTLS_E_AGAIN ? STREAM_WAITS : STREAM_ENDED;
}

void stream_open(struct stream *stream, int fd, struct tls *tls)
{
    *stream = (struct stream){.fd = fd, .is_handshaking = tls != NULL};
    if (tls != NULL) {
        stream->tls = tls_begin(tls);
        gnutls_transport_set_ptr(stream->tls.session, stream);
        gnutls_transport_set_pull_function(stream->tls.session, pull);
        gnutls_transport_set_push_function(stream->tls.session, push);
    }
}

/* Even room to write may be what a handshake waits for. */
void stream_notice(struct stream *stream, uint32_t events)
{
    stream->may_read = true;
    stream->has_hung_up = stream->has_hung_up || (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
}

static ssize_t receive_tls(struct stream *stream, char *data, size_t size)
{
    if (stream->is_handshaking) {
        const int result = gnutls_handshake(stream->tls.session);
        if (result != GNUTLS_E_SUCCESS) {
            return result;
        }
        stream->is_handshaking = false;
        stream->lacks_certificate = tls_lacks_certificate(&stream->tls);
    }
    return gnutls_record_recv(stream->tls.session, data, size);
}

ssize_t stream_receive(struct stream *stream, char *data, size_t size)
{
    if (stream->tls.session == NULL) {
        return judge_plain(pull(stream, data, size));
    }
    const ssize_t result = judge_tls(receive_tls(stream, data, size));
    const bool waits_to_write =
        result == STREAM_WAITS && gnutls_record_get_direction(stream->tls.session) == 1;
    stream->may_read = stream->may_read && !waits_to_write;
    return result;
}

ssize_t stream_send(struct stream *stream, struct carpool_text bytes)
{
    return stream->tls.session == NULL
               ? judge_plain(push(stream, bytes.data, bytes.size))
               : judge_tls(gnutls_record_send(stream->tls.session, bytes.data, bytes.size));
}

void stream_finish(struct stream *stream)
{
    if (stream->tls.session != NULL) {
        gnutls_bye(stream->tls.session, GNUTLS_SHUT_WR);
        tls_end(&stream->tls);
    }
    shutdown(stream->fd, SHUT_WR);
}

void stream_close(struct stream *stream)
{
    tls_end(&stream->tls);
    close(stream->fd);
}
