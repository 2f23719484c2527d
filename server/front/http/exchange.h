/* One request after another on a connection: its body in, its call to the engine and back, its
 * reply out. The door's thread only.
 *
 * Suspending a connection costs libmicrohttpd two system calls and an extra event, as much as the
 * request's own recv and send. Most calls are answered within a few turns, so an exchange first
 * lingers: it stays active, and libmicrohttpd asks it for its reply at each turn. */
#pragma once

#include <microhttpd.h>

#include "server/engine/handover.h"
#include "server/front/http/head.h"
#include "server/front/http/listener.h"
#include "server/front/http/reply.h"

struct config;
struct metrics;

/* What all exchanges share. */
struct service {
    /* Set by the door. */
    struct engine *engine;
    struct handover *handover;
    const struct config *config;
    const struct metrics *metrics;
    const struct listener *listener;
    int64_t now_ms;  /* as of this turn */
    bool is_leaving; /* every reply ends its connection */
    bool is_stopping;

    bool made_progress;     /* some exchange has moved on; the door clears it */
    size_t lingering_count; /* exchanges */
    size_t owed_count;      /* exchanges whose request is whole and whose reply has not left */
    size_t call_count;      /* with the engine, also those whose callers have gone */
    size_t held_bytes;      /* in bodies, calls and replies */
    struct buffer scratch;
    struct MHD_Response *no_content[CARPOOL_STATUS_COUNT]; /* each made when first needed */
};

enum phase {
    PHASE_IDLE,
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_LINGERING,
    PHASE_SUSPENDED,
    PHASE_ANSWERED,
    PHASE_SENDING,
};

/* Starts zeroed, but for the first three members. */
struct exchange {
    struct service *service;
    struct MHD_Connection *connection;
    int64_t retire_ms;      /* from then on a reply ends the connection */
    bool lacks_certificate; /* under mutual TLS; set before the first request */
    enum phase phase;
    bool has_advanced;    /* set at each change of phase, for whoever watches for stalls to clear */
    bool has_unread_body; /* it was refused at its head, and the client may still be sending */
    uint32_t lingered_turns;
    size_t received_bytes;
    size_t held_bytes;
    struct call *call; /* while it lingers or is suspended */
    enum view view;
    struct head head;
    struct buffer body;
    struct reply reply;
};

/* A request's first line has arrived. */
void exchange_begin(struct exchange *exchange);

/* libmicrohttpd's access handler. False closes the connection. */
bool exchange_continue(struct exchange *exchange, const char *method, const char *path,
                       struct carpool_text upload);

/* The caller has gone. The call is still answered. */
void exchange_cancel(struct exchange *exchange);

/* The reply has left, or never will. Ready for the next request. Repeats are harmless. */
void exchange_end(struct exchange *exchange);

void exchange_free(struct exchange *exchange);

/* Gives each call that the engine has answered to its exchange. */
void service_collect(struct service *service);

void service_free(struct service *service);
