#include "shm/channel.h"

#include <errno.h>
#include <sys/socket.h>

#include "shm/segment.h"

bool channel_open(struct channel *channel, enum channel_side side, int socket,
                  int segment_descriptor, size_t max_record_bytes)
{
    struct segment *segment = segment_map(segment_descriptor);
    if (segment == NULL) {
        return false;
    }
    const struct ring requests = {&segment->requests, segment->request_bytes, LAYOUT_RING_BYTES};
    const struct ring answers = {&segment->answers, segment->answer_bytes, LAYOUT_RING_BYTES};
    const bool serves = side == CHANNEL_SERVER;
    ring_reader_init(&channel->incoming, serves ? requests : answers, max_record_bytes);
    ring_writer_init(&channel->outgoing, serves ? answers : requests);
    channel->segment = segment;
    channel->socket = socket;
    return true;
}

void channel_close(struct channel *channel)
{
    if (channel->segment != NULL) {
        ring_reader_free(&channel->incoming);
        segment_unmap(channel->segment);
        *channel = (struct channel){0};
    }
}

/* A failure loses nothing: a full socket is readable already, and a hang-up shows by itself. */
static void ring_doorbell(const struct channel *channel)
{
    const char bell = 0;
    (void)send(channel->socket, &bell, sizeof bell, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void channel_flush(struct channel *channel)
{
    const bool waits_for_bytes = ring_publish(&channel->outgoing);
    const bool waits_for_room = ring_release(&channel->incoming);
    if (waits_for_bytes || waits_for_room) {
        ring_doorbell(channel);
    }
}

bool channel_has_news(struct channel *channel, struct channel_wants wants)
{
    return (wants.bytes && ring_has_bytes(&channel->incoming)) ||
           (wants.room && ring_has_room(&channel->outgoing)) || channel_fault(channel) != NULL;
}

static void set_sleeping(struct channel *channel, struct channel_wants wants)
{
    ring_reader_set_sleeping(&channel->incoming, wants.bytes);
    ring_writer_set_sleeping(&channel->outgoing, wants.room);
}

bool channel_may_sleep(struct channel *channel, struct channel_wants wants)
{
    channel_flush(channel);
    set_sleeping(channel, wants);
    if (channel_has_news(channel, wants)) {
        channel_stay_awake(channel);
        return false;
    }
    return true;
}

void channel_stay_awake(struct channel *channel)
{
    set_sleeping(channel, (struct channel_wants){0});
}

bool channel_clear_doorbell(struct channel *channel)
{
    char bells[256];
    const ssize_t size = recv(channel->socket, bells, sizeof bells, MSG_DONTWAIT);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

void channel_announce_draining(struct channel *channel)
{
    atomic_store(&channel->segment->draining, 1);
    ring_doorbell(channel);
}

bool channel_is_draining(const struct channel *channel)
{
    return atomic_load(&channel->segment->draining) != 0;
}
