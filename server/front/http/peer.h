/* One connection: moves bytes between its stream and its exchange, and notices if it stalls or
 * leaves. The door's thread only. */
#pragma once

#include "server/front/http/exchange.h"
#include "server/front/http/stream.h"

enum {
    /* A client that closes only its sending half still gets an answer that takes less. */
    HANG_UP_GRACE_MS = 50,
};

struct peer {
    struct list link;       /* among all */
    struct list ready_link; /* among those that have something to do now */
    struct stream stream;
    struct exchange exchange;
    struct buffer ahead;          /* what arrived behind the request in hand */
    struct carpool_text unparsed; /* the rest of that */
    int64_t measured_ms;
    uint64_t moved_bytes; /* in both directions, as of then */
};

enum progress {
    PROGRESS_GOES_ON, /* it could do more at once */
    PROGRESS_WAITS,   /* for an event on its socket, or for the engine */
    PROGRESS_ENDED,   /* free it */
};

/* Takes `fd`. `tls` may be NULL. From `retire_ms` on, a reply ends the connection. */
struct peer *peer_new(int fd, struct tls *tls, struct service *service, int64_t retire_ms);

/* Does a fair share of what it can without blocking. */
enum progress peer_advance(struct peer *peer);

/* Whether a call waits for a client that has hung up. */
bool peer_is_deserted(const struct peer *peer);

/* About once a second, so that a request pays for no timer. Cancels a deserted call once its grace
 * is over. False if the client has stalled, or idled too long. */
[[nodiscard]] bool peer_review(struct peer *peer, int64_t now_ms);

void peer_free(struct peer *peer);
