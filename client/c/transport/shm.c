/* The transport over shared memory. Its descriptor is the Unix socket, which carries the handshake,
 * then the doorbell, and at last the hang-up. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/c/transport/transport.h"
#include "proto/base/list.h"
#include "shm/channel.h"
#include "shm/handshake.h"
#include "shm/socket_path.h"

enum {
    /* The limit on an answer counts its rows; this leaves room for every item's outcome too. */
    MAX_ANSWER_RECORD_BYTES = 2 * CARPOOL_MAX_ANSWER_BYTES,
    /* A long run of reads gives room back on its way, so that the server can go on writing. */
    RELEASE_BYTES = LAYOUT_RING_BYTES / 4,
};

struct shm_transport {
    struct transport base;
    struct channel channel;
    bool wants_room; /* the last `send` was refused */
    bool hung_up;    /* the server has gone, but its last answers may still be in the ring */
    const struct endpoint *endpoint;
};

static struct shm_transport *shm_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct shm_transport, base);
}

static bool has_rings(const struct shm_transport *shm)
{
    return shm->base.state == TRANSPORT_OPEN || shm->base.state == TRANSPORT_DRAINING;
}

[[gnu::format(printf, 2, 3)]] static void fail(struct shm_transport *shm, const char *format, ...)
{
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    (void)snprintf(shm->base.error, sizeof shm->base.error, "%.120s: %s", shm->endpoint->address,
                   reason);
    shm->base.state = TRANSPORT_BROKEN;
}

static void update_state(struct shm_transport *shm)
{
    const char *fault = channel_fault(&shm->channel);
    if (fault != NULL) {
        fail(shm, "the ring is broken: %s", fault);
    } else if (shm->hung_up && !ring_has_bytes(&shm->channel.incoming)) {
        fail(shm, "the server hung up");
    } else if (shm->hung_up || channel_is_draining(&shm->channel)) {
        shm->base.state = TRANSPORT_DRAINING;
    }
}

static struct channel_wants wants_of(const struct shm_transport *shm)
{
    return (struct channel_wants){
        .bytes = true,
        .room = shm->wants_room && shm->base.state == TRANSPORT_OPEN,
    };
}

static bool shm_send(struct transport *transport, struct carpool_text record)
{
    struct shm_transport *shm = shm_of(transport);
    /* The server may have left since we last looked. A write put in the ring now would be in doubt
     * for no reason. */
    if (channel_is_draining(&shm->channel)) {
        transport->state = TRANSPORT_DRAINING;
        return false;
    }
    shm->wants_room = !ring_write(&shm->channel.outgoing, record);
    if (shm->wants_room) {
        channel_flush(&shm->channel);
    }
    return !shm->wants_room;
}

static void shm_flush(struct transport *transport)
{
    struct shm_transport *shm = shm_of(transport);
    if (has_rings(shm)) {
        channel_flush(&shm->channel);
    }
}

static bool shm_receive(struct transport *transport, struct carpool_text *record)
{
    struct shm_transport *shm = shm_of(transport);
    if (!has_rings(shm)) {
        return false;
    }
    struct ring_reader *answers = &shm->channel.incoming;
    const enum ring_result result = ring_read(answers, record);
    if (result == RING_NOTHING || answers->position - answers->released >= RELEASE_BYTES) {
        channel_flush(&shm->channel);
    }
    if (result == RING_NOTHING) {
        update_state(shm);
    } else if (result == RING_TOO_LARGE) {
        fail(shm, "the server sent an answer past the limit");
    }
    return result == RING_RECORD;
}

/* Draining always rings the doorbell, and a hang-up keeps the socket readable. */
static bool shm_may_sleep(struct transport *transport)
{
    struct shm_transport *shm = shm_of(transport);
    if (!has_rings(shm)) {
        return transport->state == TRANSPORT_CONNECTING;
    }
    return channel_may_sleep(&shm->channel, wants_of(shm));
}

static bool shm_has_news(struct transport *transport)
{
    struct shm_transport *shm = shm_of(transport);
    return has_rings(shm) && channel_has_news(&shm->channel, wants_of(shm));
}

static void take_verdict(struct shm_transport *shm, const struct greeting *greeting, int segment)
{
    if (greeting->layout_version != LAYOUT_VERSION) {
        fail(shm, "the server has ring layout %u and this client %d; upgrade the older one",
             greeting->layout_version, LAYOUT_VERSION);
    } else if (greeting->verdict == VERDICT_DENIED) {
        fail(shm, "the server's shm_mode does not admit this user");
    } else if (greeting->verdict != VERDICT_WELCOME) {
        fail(shm, "the server has no room for another client");
    } else if (segment < 0) {
        fail(shm, "the segment did not arrive; this process may be out of descriptors");
    } else if (!channel_open(&shm->channel, CHANNEL_CLIENT, shm->base.descriptor, segment,
                             MAX_ANSWER_RECORD_BYTES)) {
        fail(shm, "cannot map the segment: %s", strerror(errno));
    } else {
        shm->base.state = TRANSPORT_OPEN;
    }
}

static void finish_handshake(struct shm_transport *shm)
{
    struct greeting greeting;
    int segment = -1;
    switch (handshake_receive(shm->base.descriptor, &greeting, &segment)) {
    case HANDSHAKE_GREETED:
        take_verdict(shm, &greeting, segment);
        break;
    case HANDSHAKE_HUNG_UP:
        fail(shm, "the server hung up before its greeting");
        break;
    case HANDSHAKE_STRANGER:
        fail(shm, "what listens there is not carpoold");
        break;
    case HANDSHAKE_NOT_YET:
        break;
    }
    if (segment >= 0) {
        close(segment);
    }
}

static void shm_wake(struct transport *transport)
{
    struct shm_transport *shm = shm_of(transport);
    if (transport->state == TRANSPORT_CONNECTING) {
        finish_handshake(shm);
    } else if (has_rings(shm)) {
        channel_stay_awake(&shm->channel);
        shm->hung_up = !channel_clear_doorbell(&shm->channel);
        update_state(shm);
    }
}

static void shm_close(struct transport *transport)
{
    struct shm_transport *shm = shm_of(transport);
    channel_close(&shm->channel);
    if (transport->descriptor >= 0) {
        close(transport->descriptor);
    }
    free(shm);
}

static const struct transport_ops SHM_OPS = {
    .send = shm_send,
    .flush = shm_flush,
    .receive = shm_receive,
    .may_sleep = shm_may_sleep,
    .wake = shm_wake,
    .has_news = shm_has_news,
    .close = shm_close,
};

/* NULL, or why not. A Unix socket connects at once or not at all. */
static const char *start_handshake(struct shm_transport *shm)
{
    struct sockaddr_un address;
    const char *problem = socket_path_resolve(shm->endpoint->address, SOCKET_USE_CONNECT, &address);
    if (problem != NULL) {
        return problem;
    }
    const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    shm->base.descriptor = descriptor;
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0) {
        return strerror(errno);
    }
    /* A server that refuses us may have hung up already, and its verdict can still be read. */
    const bool sent = handshake_greet(descriptor, shm->endpoint->token) || errno == EPIPE;
    return sent ? NULL : strerror(errno);
}

struct transport *transport_shm_connect(const struct endpoint *endpoint)
{
    struct shm_transport *shm = calloc(1, sizeof *shm);
    if (shm == NULL) {
        return NULL;
    }
    shm->base = (struct transport){.ops = &SHM_OPS, .descriptor = -1};
    shm->endpoint = endpoint;
    const char *problem = start_handshake(shm);
    if (problem != NULL) {
        fail(shm, "cannot connect: %s", problem);
    }
    return &shm->base;
}
