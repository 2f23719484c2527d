#include "server/front/shm/door.h"

#include <event2/event.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/front/shm/connection.h"
#include "server/front/shm/listener.h"
#include "server/log/log.h"

enum {
    ITEMS_PER_CLIENT_TURN = 1024,
    ITEMS_PER_TURN = 4096,
};

/* At shutdown, how long clients have to hang up. One may have looked at `draining` just before it
 * was set, and its write must be refused in words and not left in doubt. */
static const struct timeval LAST_CALL = {.tv_usec = 500000};

static const struct timeval STALL_CHECK_GAP = {.tv_sec = 1};

struct shm_door {
    struct door door;
    struct shm_listener *listener; /* NULL once shutdown has begun */
    struct shm_clients clients;
    struct event *stall_check;
    bool last_call_is_over;
};

static struct shm_door *shm_of(struct door *door)
{
    return CONTAINER_OF(door, struct shm_door, door);
}

static struct shm_connection *active_connection(struct list *link)
{
    return CONTAINER_OF(link, struct shm_connection, active_link);
}

static struct shm_connection *any_connection(struct list *link)
{
    return CONTAINER_OF(link, struct shm_connection, link);
}

/* Clients that have stalled would otherwise keep the memory from every door for good. */
static void on_stall_check([[maybe_unused]] int none, [[maybe_unused]] short what, void *argument)
{
    struct shm_clients *clients = argument;
    if (quota_used_bytes(&clients->quota) >= QUOTA_SHORT_BYTES) {
        engine_read_clock(clients->engine);
        LIST_EACH (link, &clients->all) {
            shm_connection_close_if_stalled(any_connection(link));
        }
    }
}

/* Serves the active clients in turn. Those whom this turn does not reach come first in the next. */
static bool drain(struct door *door)
{
    struct list *active = &shm_of(door)->clients.active;
    struct list waiting;
    list_init(&waiting);
    list_splice(&waiting, active);
    size_t items = 0;
    while (items < ITEMS_PER_TURN && !list_is_empty(&waiting)) {
        struct list *link = waiting.next;
        list_remove(link);
        list_append(active, link);
        items += shm_connection_serve(active_connection(link), ITEMS_PER_CLIENT_TURN);
    }
    list_splice(&waiting, active);
    list_splice(active, &waiting);
    return items > 0;
}

static void flush(struct door *door)
{
    LIST_EACH (link, &shm_of(door)->clients.active) {
        channel_flush(&active_connection(link)->channel);
    }
}

static bool may_sleep(struct door *door)
{
    LIST_EACH (link, &shm_of(door)->clients.active) {
        if (!shm_connection_park(active_connection(link))) {
            return false;
        }
    }
    return true;
}

static void on_last_call_over([[maybe_unused]] int none, [[maybe_unused]] short what, void *door)
{
    shm_of(door)->last_call_is_over = true;
}

static void stop(struct door *door)
{
    struct shm_door *shm = shm_of(door);
    memory_require(event_base_once(engine_events(shm->clients.engine), -1, EV_TIMEOUT,
                                   on_last_call_over, door, &LAST_CALL) == 0);
    shm_listener_close(shm->listener);
    shm->listener = NULL;
    LIST_EACH (link, &shm->clients.all) {
        shm_connection_stop(any_connection(link));
    }
}

static bool is_done(struct door *door)
{
    LIST_EACH (link, &shm_of(door)->clients.all) {
        if (!shm_of(door)->last_call_is_over || !shm_connection_is_done(any_connection(link))) {
            return false;
        }
    }
    return true;
}

struct shm_door *shm_door_open(struct engine *engine, const char *path, uint32_t mode, char **error)
{
    struct shm_door *shm = memory_new(1, sizeof *shm);
    shm->clients.engine = engine;
    shm->listener = shm_listener_open(&shm->clients, path, mode, error);
    if (shm->listener == NULL) {
        free(shm);
        return NULL;
    }
    list_init(&shm->clients.all);
    list_init(&shm->clients.active);
    shm->door = (struct door){
        .drain = drain,
        .flush = flush,
        .may_sleep = may_sleep,
        .stop = stop,
        .is_done = is_done,
    };
    shm->stall_check =
        event_new(engine_events(engine), -1, EV_PERSIST, on_stall_check, &shm->clients);
    memory_require(shm->stall_check != NULL && event_add(shm->stall_check, &STALL_CHECK_GAP) == 0);
    engine_add_door(engine, &shm->door);
    log_info("shared memory listens on %s", path);
    return shm;
}

void shm_door_close(struct shm_door *door)
{
    engine_remove_door(&door->door);
    event_free(door->stall_check);
    shm_listener_close(door->listener);
    LIST_EACH (link, &door->clients.all) {
        shm_connection_close(any_connection(link));
    }
    buffer_free(&door->clients.scratch);
    free(door);
}
