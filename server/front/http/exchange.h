/* One request after another on a connection: its bytes in, its call to the engine and back, its
 * reply's bytes out. It does no I/O. The door's thread only. */
#pragma once

#include "server/engine/handover.h"
#include "server/front/http/net/listener.h"
#include "server/front/http/output.h"
#include "server/front/http/request/parser.h"
#include "server/front/session.h"

struct config;
struct metrics;

/* What all exchanges share. */
struct http_service {
    /* Set by the door. */
    struct engine *engine;
    struct handover *handover;
    const struct config *config;
    const struct metrics *metrics;
    const struct http_listener *listener;
    int64_t now_ms;  /* as of this turn */
    bool is_leaving; /* every reply ends its connection */

    size_t sending_count; /* exchanges */
    size_t call_count;    /* with the engine, also those whose callers have gone */
    struct quota quota;
    struct session gone;  /* the calls of those callers */
    size_t metrics_bytes; /* in unsent replies */
    struct buffer scratch;
};

enum phase {
    PHASE_IDLE,
    PHASE_RECEIVING,
    PHASE_CALLING,
    PHASE_SENDING,
    PHASE_OVER, /* the connection's last reply has left */
};

struct exchange {
    struct http_service *service;
    int64_t retire_ms;      /* from then on a reply ends the connection */
    bool lacks_certificate; /* under mutual TLS; for the connection to set */
    bool is_other_user;     /* than those admitted; likewise */
    enum phase phase;
    int64_t since_ms; /* when the phase began */
    bool is_last;     /* this reply ends the connection */
    struct session session;
    size_t metrics_bytes; /* its part of the service's */
    struct request_parser parser;
    struct call *call; /* in PHASE_CALLING */
    enum view view;
    struct reply reply;
    struct reply_output output;
};

/* The exchange must not move. */
void exchange_open(struct exchange *exchange, struct http_service *service, int64_t retire_ms);

/* While it is idle or receiving, and has nothing unsent. Advances `input`, and leaves some of it
 * only on moving to a later phase. */
void exchange_take(struct exchange *exchange, struct carpool_text *input);

/* The first `size` bytes of `output.unsent` have left. */
void exchange_sent(struct exchange *exchange, size_t size);

/* In PHASE_CALLING: the caller seems to have gone. The call is still answered. Repeats are
 * harmless. */
void exchange_cancel(struct exchange *exchange);

/* In any phase. */
void exchange_close(struct exchange *exchange);

/* The next exchange whose call the engine has answered, now in PHASE_SENDING, or NULL. */
struct exchange *service_collect(struct http_service *service);
