/* The door's connections: moves bytes between each one's socket and its exchange, in turns, and
 * notices those that stall or leave. The door's thread only. */
#pragma once

#include "server/front/http/exchange.h"
#include "server/front/local_users.h"

struct http_connection;
struct tls;

struct http_connections {
    /* Set by the door. */
    struct http_service *service;
    struct local_users users;
    struct tls *tls;    /* or NULL */
    int64_t max_age_ms; /* or 0 */
    int epoll_fd; /* the door's; an event that points to a connection is for connections_notice */

    struct list all;
    struct list ready;
    size_t count;
    size_t limit;
    int64_t review_ms; /* when the next is due */
};

void connections_open(struct http_connections *connections);

/* Takes `fd`, and closes it at once if there are too many. */
void connections_add(struct http_connections *connections, int fd);

/* Only takes note, so no connection is freed while further events may point to it. */
void connections_notice(struct http_connections *connections, struct http_connection *connection,
                        uint32_t events);

/* Sends what is answered, reads requests and hands over their calls, without blocking. Gives the
 * longest that the door may now sleep, in milliseconds, or -1 for no limit. */
int connections_turn(struct http_connections *connections);

/* Ends them all, and cancels their calls. */
void connections_close(struct http_connections *connections);
