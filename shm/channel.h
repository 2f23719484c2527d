/* One side's end of a segment: a ring in, a ring out, and the doorbell, which is a byte on the Unix
 * socket between the two. The bell rings only for a side that said it sleeps, so while both are
 * awake there is no system call. One thread; nothing here blocks. */
#pragma once

#include "shm/ring.h"

struct channel {
    struct ring_reader incoming;
    struct ring_writer outgoing;
    struct segment *segment;
    int socket;
};

enum channel_side {
    CHANNEL_CLIENT,
    CHANNEL_SERVER,
};

/* What would let a side go on. */
struct channel_wants {
    bool bytes;
    bool room;
};

/* Borrows the socket and the segment's descriptor. False, with errno set, if it cannot be mapped.
 */
[[nodiscard]] bool channel_open(struct channel *channel, enum channel_side side, int socket,
                                int segment_descriptor, size_t max_record_bytes);

/* Harmless on a channel that is zeroed or closed. */
void channel_close(struct channel *channel);

/* Shows the peer what was written and read, and wakes it if it waits for that. */
void channel_flush(struct channel *channel);

[[nodiscard]] bool channel_has_news(struct channel *channel, struct channel_wants wants);

/* Flushes, and asks for the doorbell. False, with that withdrawn, if there is news already. */
[[nodiscard]] bool channel_may_sleep(struct channel *channel, struct channel_wants wants);

/* Spares the peer the doorbell, until the next channel_may_sleep. */
void channel_stay_awake(struct channel *channel);

/* For when the socket is readable. False if the peer has hung up. */
[[nodiscard]] bool channel_clear_doorbell(struct channel *channel);

/* The server says that it is leaving, and the client looks. */
void channel_announce_draining(struct channel *channel);
[[nodiscard]] bool channel_is_draining(const struct channel *channel);

/* NULL, or why the channel is of no more use. */
static inline const char *channel_fault(const struct channel *channel)
{
    return channel->incoming.fault != NULL ? channel->incoming.fault : channel->outgoing.fault;
}
