#include "server/front/http/door.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/front/http/connections.h"
#include "server/front/http/net/tls.h"
#include "server/log/log.h"
#include "shm/spin.h"

enum {
    EVENTS_PER_TURN = 256,
    ACCEPTS_PER_TURN = 64,
    ACCEPT_PAUSE_MS = 100,
    /* At shutdown: how long a request that is already on its way has to arrive and be refused. */
    LAST_CALL_MS = 200,
};

struct http_door {
    struct http_listener listener;
    struct http_service service;
    struct http_connections connections;
    int epoll_fd;
    int wake_fd;
    struct epoll_event events[EVENTS_PER_TURN];
    int event_count;
    struct spin spin;
    int64_t accept_ms; /* when to accept next; INT64_MAX while no connection waits */
    bool has_warned;   /* that accepting fails, and it has not worked since */
    bool is_stopping;
    int64_t last_call_ms; /* set once it is stopping */
    pthread_t thread;
};

/* Edge-triggered, so the eventfd reports every write and never needs reading. */
static bool watch(const struct http_door *door, int fd, void *source)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = source};
    return epoll_ctl(door->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static void wake(void *context)
{
    const struct http_door *door = context;
    eventfd_write(door->wake_fd, 1);
}

/* Without a descriptor to accept with, the connections wait for a later try. */
static void note_failed_accept(struct http_door *door, int64_t now_ms)
{
    if (errno == EAGAIN) {
        door->accept_ms = INT64_MAX;
    } else if (errno != ECONNABORTED) {
        if (!door->has_warned) {
            log_warn("HTTP cannot accept a connection for now: %s", strerror(errno));
        }
        door->has_warned = true;
        door->accept_ms = now_ms + ACCEPT_PAUSE_MS;
    }
}

static void accept_connections(struct http_door *door, int64_t now_ms)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        const int fd = accept4(door->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            note_failed_accept(door, now_ms);
            return;
        }
        door->has_warned = false;
        connections_add(&door->connections, fd);
    }
}

/* Closing the listener would reset the connections that wait in its backlog. */
static void begin_stopping(struct http_door *door, int64_t now_ms)
{
    door->is_stopping = true;
    door->last_call_ms = now_ms + LAST_CALL_MS;
    accept_connections(door, now_ms);
    listener_stop(&door->listener);
    door->accept_ms = INT64_MAX;
}

static bool take_events(struct http_door *door, int sleep_ms)
{
    door->event_count = epoll_wait(door->epoll_fd, door->events, EVENTS_PER_TURN, sleep_ms);
    return door->event_count > 0;
}

static bool take_waiting_events(void *door)
{
    return take_events(door, 0);
}

/* A lone call that the cache answers is back sooner than this thread could be woken. */
static void wait_for_events(struct http_door *door, int sleep_ms)
{
    const bool is_lone = door->service.call_count == 1 && sleep_ms != 0;
    if (!is_lone || !spin_wait(&door->spin, take_waiting_events, door)) {
        take_events(door, sleep_ms);
    }
}

static void notice(struct http_door *door, const struct epoll_event *event)
{
    if (event->data.ptr == &door->listener) {
        door->accept_ms = door->service.now_ms;
    } else if (event->data.ptr != NULL) {
        connections_notice(&door->connections, event->data.ptr, event->events);
    }
}

/* Gives the longest that the next turn may sleep. */
static int turn(struct http_door *door, int sleep_ms)
{
    wait_for_events(door, sleep_ms);
    const int64_t now_ms = clock_now_ms();
    door->service.now_ms = now_ms;
    door->service.is_leaving = engine_is_leaving(door->service.engine);
    for (int i = 0; i < door->event_count; i++) {
        notice(door, &door->events[i]);
    }
    if (!door->is_stopping && handover_stage(door->service.handover) != HANDOVER_SERVING) {
        begin_stopping(door, now_ms);
    } else if (now_ms >= door->accept_ms) {
        accept_connections(door, now_ms);
    }
    const int next_ms = connections_turn(&door->connections);
    if (now_ms >= door->accept_ms) {
        return 0;
    }
    const bool is_later = next_ms < 0 || next_ms > ACCEPT_PAUSE_MS;
    const bool has_timer = door->accept_ms != INT64_MAX || door->is_stopping;
    return has_timer && is_later ? ACCEPT_PAUSE_MS : next_ms;
}

static bool is_done(const struct http_door *door)
{
    const struct http_service *service = &door->service;
    return door->is_stopping && service->sending_count == 0 && service->call_count == 0 &&
           (door->connections.count == 0 || service->now_ms >= door->last_call_ms);
}

static void *serve(void *context)
{
    struct http_door *door = context;
    int sleep_ms = -1;
    while (!is_done(door) && handover_stage(door->service.handover) != HANDOVER_HALTED) {
        sleep_ms = turn(door, sleep_ms);
    }
    /* If the engine's patience ran out, its last answers get one chance to be sent. */
    if (!is_done(door)) {
        turn(door, 0);
    }
    connections_close(&door->connections);
    handover_finish(door->service.handover);
    return NULL;
}

static void door_free(struct http_door *door)
{
    tls_close(door->connections.tls);
    handover_close(door->service.handover);
    buffer_free(&door->service.scratch);
    listener_free(&door->listener);
    local_users_close(&door->connections.users);
    close(door->epoll_fd);
    close(door->wake_fd);
    free(door);
}

/* On failure errno says why. */
static bool start(struct http_door *door)
{
    door->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    door->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    door->connections.service = &door->service;
    door->connections.epoll_fd = door->epoll_fd;
    connections_open(&door->connections);
    if (!watch(door, door->wake_fd, NULL) || !watch(door, door->listener.fd, &door->listener)) {
        return false;
    }
    errno = pthread_create(&door->thread, NULL, serve, door);
    return errno == 0;
}

char *http_door_check(const struct config *config)
{
    char *error = NULL;
    tls_close(tls_open(config, &error));
    return error;
}

struct http_door *http_door_open(struct engine *engine, const struct config *config,
                                 const struct metrics *metrics, char **error)
{
    struct http_listener listener;
    struct tls *tls = tls_open(config, error);
    if (*error == NULL) {
        *error = listener_open(&listener, config->listen.http);
    }
    if (*error != NULL) {
        tls_close(tls);
        return NULL;
    }
    struct http_door *door = memory_new(1, sizeof *door);
    door->accept_ms = INT64_MAX;
    door->epoll_fd = -1;
    door->wake_fd = -1;
    door->listener = listener;
    door->listener.has_tls = tls != NULL;
    door->connections = (struct http_connections){
        .tls = tls, .max_age_ms = (config->listen.max_connection_age_us + 999) / 1000};
    door->service = (struct http_service){
        .engine = engine,
        .handover = handover_open(engine, DOOR_HTTP, wake, door),
        .config = config,
        .metrics = metrics,
        .listener = &door->listener,
    };
    session_init(&door->service.gone, &door->service.quota);
    *error = local_users_open(&door->connections.users, config);
    if (*error == NULL && !start(door)) {
        *error = memory_printf("the HTTP door cannot start: %s", strerror(errno));
    }
    if (*error != NULL) {
        door_free(door);
        return NULL;
    }
    pthread_setname_np(door->thread, "carpool-http");
    return door;
}

void http_door_close(struct http_door *door)
{
    pthread_join(door->thread, NULL);
    door_free(door);
}
