/* Connecting and reconnecting to the server: each attempt makes a new transport, with a backoff
 * between them and a time to give up. It knows nothing of calls. */
#pragma once

#include "client/c/connection/address.h"
#include "client/c/connection/poller.h"

struct client_connection {
    struct server_address address;
    struct poller *poller;
    struct transport *transport; /* NULL between attempts */
    bool was_open;               /* this transport has been OPEN */
    bool is_refusing;            /* its server has refused a call because it is leaving */
    bool is_newly_lost;          /* `patience_ns` starts to run at the next attempt */
    bool was_answered;           /* since the last review */
    bool is_pausing;             /* sending nothing, so that an AGED transport can be left idle */
    int64_t pause_ns;            /* when that pause ends, or the next may begin */
    int64_t patience_ns;
    int64_t backoff_ns;
    int64_t due_ns;     /* of the next attempt, or of the end of the one under way */
    int64_t give_up_ns; /* after this, calls do not outlive a failed attempt */
    char error[512];    /* why the last transport ended, naming the address */
};

/* Starts an attempt if there is no transport and the backoff has passed. False: it failed at once,
 * so hang up. */
[[nodiscard]] bool connection_dial(struct client_connection *connection, int64_t now_ns);

/* Notes an attempt that has succeeded, breaks one that has taken too long, and begins and ends an
 * aged transport's pauses. */
void connection_review(struct client_connection *connection, int64_t now_ns);

/* The server has shown that it works. */
void connection_note_answer(struct client_connection *connection);

bool connection_may_send(const struct client_connection *connection);

/* The server still answers, but is to be left once it has. */
bool connection_is_ending(const struct client_connection *connection);

bool connection_is_broken(const struct client_connection *connection);

void connection_break(struct client_connection *connection, const char *why);

/* Closes the transport, if any, and plans the next attempt. True: calls should wait for it. */
bool connection_hang_up(struct client_connection *connection, int64_t now_ns);

/* When an attempt is next to start, or an attempt or a pause to end; else NEVER_NS. */
int64_t connection_due_ns(const struct client_connection *connection);
