#include "server/front/http/peer.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/log/log.h"

enum {
    STEPS_PER_TURN = 16,
    /* Beyond a body whose size is known, so it bounds what a connection holds unparsed. */
    READ_AHEAD_BYTES = STREAM_RECORD_BYTES,
    MAX_READ_BYTES = 128 << 10,
    IDLE_MS = 75000, /* longer than the usual load balancer's minute, so that it closes first */
    STALL_MS = 10000,
    STALL_BYTES = 16 << 10, /* moving less than this in STALL_MS is a stall */
};

struct peer *peer_new(int fd, struct tls *tls, struct service *service, int64_t retire_ms)
{
    struct peer *peer = memory_new(1, sizeof *peer);
    list_init(&peer->link);
    list_init(&peer->ready_link);
    stream_open(&peer->stream, fd, tls);
    exchange_open(&peer->exchange, service, retire_ms);
    return peer;
}

void peer_free(struct peer *peer)
{
    list_remove(&peer->link);
    list_remove(&peer->ready_link);
    exchange_close(&peer->exchange);
    stream_close(&peer->stream);
    buffer_free(&peer->ahead);
    free(peer);
}

static enum progress send_output(struct peer *peer)
{
    struct exchange *exchange = &peer->exchange;
    const ssize_t size = stream_send(&peer->stream, exchange->output.unsent);
    if (size <= 0) {
        return size == STREAM_WAITS ? PROGRESS_WAITS : PROGRESS_ENDED;
    }
    exchange_sent(exchange, (size_t)size);
    if (exchange->phase == PHASE_OVER) {
        stream_finish(&peer->stream);
    }
    return PROGRESS_GOES_ON;
}

static enum progress parse_ahead(struct peer *peer)
{
    exchange_take(&peer->exchange, &peer->unparsed);
    if (peer->unparsed.size == 0) {
        buffer_free(&peer->ahead);
    }
    return PROGRESS_GOES_ON;
}

static void parse(struct peer *peer, struct carpool_text input)
{
    peer->exchange.lacks_certificate = peer->stream.lacks_certificate;
    exchange_take(&peer->exchange, &input);
    if (input.size > 0 && !peer->exchange.is_last) {
        buffer_append(&peer->ahead, input.data, input.size);
        memory_require(!peer->ahead.failed);
        peer->unparsed = buffer_text(&peer->ahead);
    }
}

/* After the last reply it goes on reading, and drops what comes: to close a socket with input
 * unread resets it, and the client would never see that reply. */
static enum progress receive_input(struct peer *peer)
{
    char input[MAX_READ_BYTES];
    const uint64_t awaited = parser_awaited_bytes(&peer->exchange.parser);
    const size_t room =
        awaited < sizeof input - READ_AHEAD_BYTES ? awaited + READ_AHEAD_BYTES : sizeof input;
    const ssize_t size = stream_receive(&peer->stream, input, room);
    if (size > 0 && peer->exchange.phase != PHASE_OVER) {
        parse(peer, (struct carpool_text){input, (size_t)size});
    }
    return size == STREAM_ENDED ? PROGRESS_ENDED : PROGRESS_GOES_ON;
}

/* The next request is not looked at until the last one's reply has left. */
static enum progress step(struct peer *peer)
{
    const struct exchange *exchange = &peer->exchange;
    if (exchange->output.unsent.size > 0) {
        return send_output(peer);
    }
    if (exchange->phase == PHASE_CALLING) {
        return PROGRESS_WAITS;
    }
    if (peer->unparsed.size > 0 && exchange->phase != PHASE_OVER) {
        return parse_ahead(peer);
    }
    return peer->stream.may_read ? receive_input(peer) : PROGRESS_WAITS;
}

enum progress peer_advance(struct peer *peer)
{
    enum progress progress = PROGRESS_GOES_ON;
    for (int i = 0; i < STEPS_PER_TURN && progress == PROGRESS_GOES_ON; i++) {
        progress = step(peer);
    }
    return progress;
}

bool peer_is_deserted(const struct peer *peer)
{
    return peer->exchange.phase == PHASE_CALLING && peer->stream.has_hung_up;
}

/* What we have sent says little, since the kernel's buffer can hide a slow reader for minutes. */
static void measure(struct peer *peer, int64_t now_ms)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(peer->stream.fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    peer->moved_bytes = info.tcpi_bytes_acked + info.tcpi_bytes_received;
    peer->measured_ms = now_ms;
}

static bool keeps_moving(struct peer *peer, int64_t now_ms)
{
    const uint64_t moved_before = peer->moved_bytes;
    if (peer->measured_ms < peer->exchange.since_ms) {
        measure(peer, now_ms);
    } else if (now_ms - peer->measured_ms >= STALL_MS) {
        measure(peer, now_ms);
        if (peer->moved_bytes - moved_before < STALL_BYTES) {
            log_warn("HTTP closes a connection whose client has stalled");
            return false;
        }
    }
    return true;
}

bool peer_review(struct peer *peer, int64_t now_ms)
{
    const int64_t age_ms = now_ms - peer->exchange.since_ms;
    switch (peer->exchange.phase) {
    case PHASE_IDLE:
        return age_ms < (peer->stream.is_handshaking ? STALL_MS : IDLE_MS);
    case PHASE_CALLING:
        if (peer_is_deserted(peer) && age_ms >= HANG_UP_GRACE_MS) {
            exchange_cancel(&peer->exchange);
        }
        return true;
    case PHASE_OVER:
        return age_ms < STALL_MS;
    default:
        return keeps_moving(peer, now_ms);
    }
}
