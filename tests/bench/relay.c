/* Makes a database seem far away: passes each connection on to it, and holds back what the client
 * says for a fixed time. One thread serves all. A relay lasts for one run, so it frees nothing. */
#include <err.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 * 1024,
};

struct relay {
    struct event_base *events;
    struct sockaddr_un database;
    struct timeval delay;
};

/* One direction of a connection. */
struct lane {
    struct relay *relay;
    int to;
    bool is_delayed;
    bool has_ended;
    struct event *readable;
    struct event *writable;
    struct evbuffer *held;
    size_t due_bytes; /* at the front of `held` */
};

/* What one read brought. */
struct parcel {
    struct lane *lane;
    size_t size_bytes;
};

static void *require(void *made)
{
    if (made == NULL) {
        err(1, "cannot go on");
    }
    return made;
}

static void send_due(evutil_socket_t to, short what, void *context)
{
    (void)what;
    struct lane *lane = context;
    const int sent = evbuffer_write_atmost(lane->held, to, (ev_ssize_t)lane->due_bytes);
    if (sent < 0 && lane->due_bytes > 0 && errno != EAGAIN) {
        return; /* the receiver has gone, which the other lane passes on */
    }
    lane->due_bytes -= sent > 0 ? sent : 0;
    if (lane->due_bytes > 0) {
        event_add(lane->writable, NULL);
    } else if (lane->has_ended && evbuffer_get_length(lane->held) == 0) {
        shutdown(to, SHUT_WR);
    }
}

static void release(struct lane *lane, size_t size_bytes)
{
    lane->due_bytes += size_bytes;
    send_due(lane->to, EV_WRITE, lane);
}

static void release_parcel(evutil_socket_t unused, short what, void *context)
{
    (void)unused;
    (void)what;
    struct parcel *parcel = context;
    release(parcel->lane, parcel->size_bytes);
    free(parcel);
}

static void release_later(struct lane *lane, size_t size_bytes)
{
    struct relay *relay = lane->relay;
    struct parcel *parcel = require(malloc(sizeof *parcel));
    *parcel = (struct parcel){lane, size_bytes};
    if (event_base_once(relay->events, -1, EV_TIMEOUT, release_parcel, parcel, &relay->delay) < 0) {
        errx(1, "cannot set a timer");
    }
}

/* Not evbuffer_read, which takes 4 KiB at a time. */
static void receive(evutil_socket_t from, short what, void *context)
{
    (void)what;
    static char bytes[READ_BYTES];
    struct lane *lane = context;
    const ssize_t size = read(from, bytes, sizeof bytes);
    if (size <= 0) {
        lane->has_ended = true;
        event_del(lane->readable);
        release(lane, 0);
    } else if (evbuffer_add(lane->held, bytes, size) != 0) {
        errx(1, "out of memory");
    } else if (lane->is_delayed) {
        release_later(lane, size);
    } else {
        release(lane, size);
    }
}

static void lane_open(struct relay *relay, int from, int to, bool is_delayed)
{
    struct lane *lane = require(malloc(sizeof *lane));
    *lane = (struct lane){
        .relay = relay,
        .to = to,
        .is_delayed = is_delayed,
        .readable = require(event_new(relay->events, from, EV_READ | EV_PERSIST, receive, lane)),
        .writable = require(event_new(relay->events, to, EV_WRITE, send_due, lane)),
        .held = require(evbuffer_new()),
    };
    event_add(lane->readable, NULL);
}

static void pass_on(struct evconnlistener *listener, evutil_socket_t client, struct sockaddr *peer,
                    int peer_size, void *context)
{
    (void)listener;
    (void)peer;
    (void)peer_size;
    struct relay *relay = context;
    const int database = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(database, (struct sockaddr *)&relay->database, sizeof relay->database) != 0) {
        err(1, "cannot connect to %s", relay->database.sun_path);
    }
    evutil_make_socket_nonblocking(database);
    lane_open(relay, client, database, true);
    lane_open(relay, database, client, false);
}

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        (int)sizeof address.sun_path) {
        errx(2, "%s is too long for a socket", path);
    }
    return address;
}

static struct event_base *precise_events(void)
{
    struct event_config *config = require(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *events = require(event_base_new_with_config(config));
    event_config_free(config);
    return events;
}

int main(int argc, char **argv)
{
    static struct relay relay;
    if (argc != 4) {
        errx(2, "usage: OWN_SOCKET DATABASE_SOCKET DELAY_US");
    }
    const struct sockaddr_un own = address_of(argv[1]);
    const long delay_us = strtol(argv[3], NULL, 10);
    relay = (struct relay){.events = precise_events(),
                           .database = address_of(argv[2]),
                           .delay = {delay_us / 1000000, delay_us % 1000000}};
    (void)signal(SIGPIPE, SIG_IGN);
    require(evconnlistener_new_bind(relay.events, pass_on, &relay, 0, SOMAXCONN,
                                    (const struct sockaddr *)&own, sizeof own));
    warnx("ready");
    return event_base_dispatch(relay.events);
}
