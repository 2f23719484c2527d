/* What carries records between a client and carpoold. A transport only moves them: tags,
 * deadlines, resending and reconnecting belong to the client. One transport is one connection,
 * used by one thread, and none of its functions blocks. */
#pragma once

#include "proto/carpool_types.h"

enum transport_state {
    TRANSPORT_CONNECTING,
    TRANSPORT_OPEN,
    /* As OPEN, but the server would like the client to connect anew when that suits it. */
    TRANSPORT_AGED,
    /* The server is leaving: it still answers what it was sent, but send no more. */
    TRANSPORT_DRAINING,
    /* For good. Reported only after every answer that did arrive has been received. */
    TRANSPORT_BROKEN,
};

struct transport;

struct transport_ops {
    /* Offers one request record, while OPEN or AGED. True: taken, and the caller's bytes are free.
     * False: not all of it fits now; offer the same record again, before any other, once the
     * descriptor has been readable. A record refused so has not reached the server. */
    bool (*send)(struct transport *transport, struct carpool_text record);
    /* Pushes out what `send` took. */
    void (*flush)(struct transport *transport);
    /* The next answer record, borrowed until the next `receive`. False if none has arrived. */
    bool (*receive)(struct transport *transport, struct carpool_text *record);
    /* The caller is about to wait on the descriptor: make sure that it becomes readable when an
     * answer arrives, room appears or the state changes. False if one of these already has. */
    bool (*may_sleep)(struct transport *transport);
    /* The descriptor was readable, or may have been: clear it, and update `state`. */
    void (*wake)(struct transport *transport);
    /* NULL unless looking costs no system call: whether `receive` or a refused `send` would now
     * make progress. Lets the client spin briefly before it sleeps. */
    bool (*has_news)(struct transport *transport);
    void (*close)(struct transport *transport);
};

/* The first member of each transport's own struct. */
struct transport {
    const struct transport_ops *ops;
    enum transport_state state;
    int descriptor;  /* the same until `close`; -1 only if BROKEN from the start */
    char error[256]; /* why it is BROKEN */
};

static inline bool transport_takes_records(const struct transport *transport)
{
    return transport->state == TRANSPORT_OPEN || transport->state == TRANSPORT_AGED;
}

/* Where a transport connects, and as whom. NULL is "not given". It outlives the transport. */
struct endpoint {
    const char *address; /* a socket's path, or HOST:PORT */
    const char *token;   /* 1 to 4,096 bytes of visible ASCII; never put it in an error */
    /* gRPC only. Each new transport reads the files anew, and so picks up rotated ones. */
    bool tls;
    const char *ca_file;   /* default: the system's authorities */
    const char *cert_file; /* with key_file, for mutual TLS */
    const char *key_file;
    const char *server_name; /* what the certificate must name; default: the address's host */
};

/* Each starts connecting, and may come back BROKEN. NULL only if memory ran out. A wrong token does
 * not break the connection: each call is answered DENIED. */
struct transport *transport_shm_connect(const struct endpoint *endpoint);
struct transport *transport_grpc_connect(const struct endpoint *endpoint);
