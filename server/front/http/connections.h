/* libmicrohttpd, and what it leaves to us: noticing a client that stalls or leaves while its call
 * waits, and closing so that a client still sending can read why it was refused. The door's thread
 * only. */
#pragma once

#include <sys/socket.h>

#include "server/front/http/exchange.h"

struct connection;
struct tls;

struct connections {
    /* Set by the door. */
    struct service *service;
    struct tls *tls;    /* or NULL */
    int64_t max_age_ms; /* or 0 */
    int epoll_fd; /* the door's; an event that points to a connection is for connection_notice */

    struct MHD_Daemon *daemon;
    struct list all;
    struct list handshaking; /* those that are not parked */
    size_t count;
    size_t limit;
    int64_t swept_ms;
};

/* The descriptor that is readable when connections_turn has work, or -1 on failure. */
[[nodiscard]] int connections_open(struct connections *connections);

/* Takes `fd`, and closes it at once if there are too many. */
void connections_add(struct connections *connections, int fd, const struct sockaddr *peer,
                     socklen_t peer_size);

/* Reads and writes what it can without blocking. Gives the longest that the door may now sleep, in
 * milliseconds, or -1 for no limit. */
int connections_turn(struct connections *connections, int64_t now_ms);

void connection_notice(struct connection *connection);

void connections_close(struct connections *connections);
