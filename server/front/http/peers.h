/* All of the door's connections, and whose turn it is. The door's thread only. */
#pragma once

#include "server/front/http/peer.h"
#include "server/front/local_users.h"

struct peers {
    /* Set by the door. */
    struct service *service;
    struct local_users users;
    struct tls *tls;    /* or NULL */
    int64_t max_age_ms; /* or 0 */
    int epoll_fd;       /* the door's; an event that points to a connection is for peers_notice */

    struct list all;
    struct list ready;
    size_t count;
    size_t limit;
    int64_t review_ms; /* when the next is due */
};

void peers_open(struct peers *peers);

/* Takes `fd`, and closes it at once if there are too many. */
void peers_add(struct peers *peers, int fd);

/* Only takes note, so no connection is freed while further events may point to it. */
void peers_notice(struct peers *peers, struct peer *peer, uint32_t events);

/* Sends what is answered, reads requests and hands over their calls, without blocking. Gives the
 * longest that the door may now sleep, in milliseconds, or -1 for no limit. */
int peers_turn(struct peers *peers);

/* Ends them all, and cancels their calls. */
void peers_close(struct peers *peers);
