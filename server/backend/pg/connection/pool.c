#include "server/backend/pg/connection/pool.h"

#include <event2/event.h>
#include <stdlib.h>

#include "server/backend/pg/connection/server_choice.h"
#include "server/backend/pg/connection/session.h"
#include "server/base/memory.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/log/log.h"

enum {
    RECONNECT_PAUSE_US = 200 * 1000,
    /* One connection in this many is kept from writes, and as many may wait for locks. */
    SHARE = 5,
};

/* A place for one idle connection. It listens in case the server hangs up. */
struct idle_slot {
    struct pg_listener listener;
    struct pool *pool;
    struct connection *connection;
};

struct pool {
    struct engine *engine;
    const struct config *config;
    struct idle_slot
        *slots; /* the first `idle_count` are taken; the last of those is the warmest */
    uint32_t idle_count;
    uint32_t in_use[POOL_USE_COUNT];
    uint32_t open_count;
    int64_t round_trip_us; /* the shortest since the pool was last empty */
    struct pool_counters counters;
    uint32_t schema_epoch; /* rises whenever prepared statements may be outdated */

    struct list waiters[POOL_USE_COUNT];
    struct event *serving;
    bool waiters_go_first;

    /* libpq's own asynchronous connect blocks on DNS and has no timeout. */
    struct offload *connecting;
    PGconn *new_session;
    int64_t new_round_trip_us;
    char *new_error;
    struct event *pause;
};

/* Pipelines ask for connections between two passes of the event loop. So a timer of zero serves
 * the waiters after them, and an active event before them. They take turns, and neither starves. */
static void serve_soon(struct pool *pool, bool before_pipelines)
{
    for (enum pool_use use = 0; use < POOL_USE_COUNT; use++) {
        if (list_is_empty(&pool->waiters[use])) {
            continue;
        }
        if (before_pipelines) {
            event_active(pool->serving, 0, 0);
        } else {
            evtimer_add(pool->serving, &(struct timeval){0});
        }
        return;
    }
}

static void serve_waiters([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                          void *argument)
{
    struct pool *pool = argument;
    engine_read_clock(pool->engine);
    for (enum pool_use use = 0; use < POOL_USE_COUNT; use++) {
        while (!list_is_empty(&pool->waiters[use]) && pool_has_room(pool, use)) {
            struct pool_waiter *first =
                CONTAINER_OF(pool->waiters[use].next, struct pool_waiter, link);
            list_remove(&first->link);
            first->on_room(first);
        }
    }
}

void pool_wait(struct pool *pool, struct pool_waiter *waiter, enum pool_use use)
{
    waiter->use = use;
    list_append(&pool->waiters[use], &waiter->link);
    serve_soon(pool, false);
}

void pool_stop_waiting(struct pool_waiter *waiter)
{
    if (waiter->link.next != NULL) {
        list_remove(&waiter->link);
    }
}

static void set_up(struct pool *pool, bool is_up)
{
    pool->counters.database_up = is_up;
    engine_set_database_up(pool->engine, is_up);
    serve_soon(pool, true);
}

static void park(struct pool *pool, struct connection *connection)
{
    struct idle_slot *slot = &pool->slots[pool->idle_count++];
    slot->connection = connection;
    connection_set_listener(connection, &slot->listener);
}

static void pause_connecting(struct pool *pool, const char *error)
{
    pool->counters.connect_failures++;
    if (pool->open_count > 0) {
        log_warn("cannot open another database connection: %s", error);
    } else if (pool->counters.database_up != 0) {
        log_error("the database is down: %s", error);
        set_up(pool, false);
    }
    evtimer_add(pool->pause, &(struct timeval){.tv_usec = RECONNECT_PAUSE_US});
}

static void adopt(struct pool *pool, PGconn *session, int64_t round_trip_us)
{
    struct connection *connection =
        connection_new(engine_events(pool->engine), session, !pool->config->pooler);
    if (connection == NULL) {
        pause_connecting(pool, "no file descriptor is left");
        return;
    }
    if (pool->counters.database_up == 0 && pool->counters.connects > 0) {
        log_info("the database is back");
    }
    if (pool->open_count == 0 || round_trip_us < pool->round_trip_us) {
        pool->round_trip_us = round_trip_us;
    }
    pool->open_count++;
    server_choice_set_in_use(true);
    pool->counters.connects++;
    set_up(pool, true);
    park(pool, connection);
}

static void open_session(void *argument)
{
    struct pool *pool = argument;
    pool->new_session = session_open(pool->config, &pool->new_error);
    if (pool->new_session != NULL) {
        pool->new_round_trip_us = session_round_trip_us(pool->new_session);
    }
}

static void on_opened(void *argument)
{
    struct pool *pool = argument;
    pool->connecting = NULL;
    if (pool->new_session != NULL) {
        adopt(pool, pool->new_session, pool->new_round_trip_us);
    } else {
        pause_connecting(pool, pool->new_error);
        free(pool->new_error);
    }
}

static void grow(struct pool *pool)
{
    if (pool->connecting != NULL || pool->open_count == pool->config->max_connections ||
        evtimer_pending(pool->pause, NULL)) {
        return;
    }
    pool->connecting = offload_start(engine_events(pool->engine), open_session, on_opened, pool);
    if (pool->connecting == NULL) {
        pause_connecting(pool, "no file descriptor or thread is left");
    }
}

static void keep_one(struct pool *pool)
{
    if (pool->open_count == 0) {
        grow(pool);
    }
}

static void on_pause_over(evutil_socket_t descriptor, short what, void *pool)
{
    (void)descriptor;
    (void)what;
    keep_one(pool);
    serve_soon(pool, true);
}

static void discard(struct pool *pool, struct connection *connection)
{
    connection_close(connection);
    pool->open_count--;
    server_choice_set_in_use(pool->open_count > 0);
    pool->counters.connections_lost++;
    keep_one(pool);
}

static void on_idle_lost(struct pg_listener *listener)
{
    struct idle_slot *slot = CONTAINER_OF(listener, struct idle_slot, listener);
    struct pool *pool = slot->pool;
    struct connection *lost = slot->connection;
    slot->connection = pool->slots[--pool->idle_count].connection;
    connection_set_listener(slot->connection, &slot->listener);
    discard(pool, lost);
}

struct pool *pool_new(struct engine *engine, const struct config *config, PGconn *first)
{
    struct pool *pool = memory_new(1, sizeof *pool);
    pool->engine = engine;
    pool->config = config;
    pool->pause = evtimer_new(engine_events(engine), on_pause_over, pool);
    pool->serving = evtimer_new(engine_events(engine), serve_waiters, pool);
    memory_require(pool->pause != NULL && pool->serving != NULL);
    for (enum pool_use use = 0; use < POOL_USE_COUNT; use++) {
        list_init(&pool->waiters[use]);
    }
    pool->slots = memory_new(config->max_connections, sizeof *pool->slots);
    for (uint32_t i = 0; i < config->max_connections; i++) {
        pool->slots[i].pool = pool;
        pool->slots[i].listener = (struct pg_listener){.on_lost = on_idle_lost};
    }
    adopt(pool, first, session_round_trip_us(first));
    return pool;
}

void pool_free(struct pool *pool)
{
    if (pool->connecting != NULL) {
        offload_wait(pool->connecting);
    }
    for (uint32_t i = 0; i < pool->idle_count; i++) {
        connection_close(pool->slots[i].connection);
    }
    event_free(pool->pause);
    event_free(pool->serving);
    free(pool->slots);
    free(pool);
}

static bool is_within_share(const struct pool *pool, enum pool_use use)
{
    const uint32_t total = pool->config->max_connections - pool->in_use[POOL_JOB];
    if (use == POOL_JOB) {
        return pool->in_use[POOL_JOB] < pool->config->max_connections / 2;
    }
    if (use == POOL_CHECK || total == 1) {
        return true;
    }
    const uint32_t share = total > SHARE ? total / SHARE : 1;
    if (use == POOL_READ) {
        return pool->in_use[POOL_READ] < total - 1;
    }
    return pool->in_use[POOL_WRITE] + pool->in_use[POOL_LOCKED_WRITE] < total - share &&
           (use == POOL_WRITE || pool->in_use[POOL_LOCKED_WRITE] < share);
}

bool pool_has_room(struct pool *pool, enum pool_use use)
{
    if (!is_within_share(pool, use)) {
        return false;
    }
    if (pool->idle_count == 0) {
        grow(pool);
    }
    return pool->idle_count > 0 || pool->counters.database_up == 0;
}

/* With half kept back, two slow pipelines cannot take a whole share between them. */
struct headroom pool_headroom(const struct pool *pool)
{
    const uint32_t busy_count = pool->open_count - pool->idle_count;
    return (struct headroom){
        .has_spare_room = busy_count < pool->config->max_connections / 2,
        .round_trip_us = pool->round_trip_us,
    };
}

struct connection *pool_take(struct pool *pool, enum pool_use use)
{
    if (pool->idle_count == 0) {
        return NULL;
    }
    pool->in_use[use]++;
    struct connection *connection = pool->slots[--pool->idle_count].connection;
    connection_refresh(connection, engine_now_us(pool->engine), pool->schema_epoch);
    return connection;
}

void pool_give_back(struct pool *pool, struct connection *connection, enum pool_use use,
                    bool is_sound)
{
    pool->in_use[use]--;
    if (is_sound) {
        park(pool, connection);
    } else {
        discard(pool, connection);
    }
    pool->waiters_go_first = !pool->waiters_go_first;
    serve_soon(pool, pool->waiters_go_first);
}

struct pool_counters pool_counters(const struct pool *pool)
{
    struct pool_counters counters = pool->counters;
    counters.connections_idle = pool->idle_count;
    counters.connections_busy = pool->open_count - pool->idle_count;
    counters.connections_max = pool->config->max_connections;
    return counters;
}

void pool_outdate_statements(struct pool *pool)
{
    pool->schema_epoch++;
}

struct engine *pool_engine(const struct pool *pool)
{
    return pool->engine;
}

bool pool_is_behind_pooler(const struct pool *pool)
{
    return pool->config->pooler;
}
