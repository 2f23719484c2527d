/* The connections that all pipelines share. They are opened as they are needed, and one is always
 * kept, so that the pool knows whether the database is up. All lead to one server: see
 * server_choice.h. Engine thread only. */
#pragma once

#include "server/backend/pg/connection/connection.h"
#include "server/backend/pg/connection/pool_counters.h"
#include "server/config/config.h"
#include "server/core/batch/handler.h"

/* Neither reads nor writes can take every connection, and waiting for locks takes few. */
enum pool_use {
    POOL_READ,
    POOL_WRITE,
    POOL_LOCKED_WRITE,
    POOL_CHECK, /* of a schema or of keys: brief, and reads and writes both wait for it */
    POOL_JOB,   /* a running job; these take at most half, and the others share the rest */
    POOL_USE_COUNT,
};

struct engine;
struct pool;

/* A place in line for a connection. Embed it. */
struct pool_waiter {
    void (*on_room)(struct pool_waiter *waiter); /* the wait is over, and pool_take may follow */
    enum pool_use use;
    struct list link;
};

/* Takes over `first`, an open session. Borrows `config`. */
[[nodiscard]] struct pool *pool_new(struct engine *engine, const struct config *config,
                                    PGconn *first);

/* Once every connection has been given back. */
void pool_free(struct pool *pool);

/* Whether pool_take would answer at once. If not, a connection may be on its way. */
bool pool_has_room(struct pool *pool, enum pool_use use);

/* Calls `on_room` from a later event, once pool_has_room. Each use is served in order. */
void pool_wait(struct pool *pool, struct pool_waiter *waiter, enum pool_use use);

/* Does nothing if it is not waiting, or never has. */
void pool_stop_waiting(struct pool_waiter *waiter);

struct headroom pool_headroom(const struct pool *pool);

/* After pool_has_room. NULL if the database is down. */
[[nodiscard]] struct connection *pool_take(struct pool *pool, enum pool_use use);

/* Unless `is_sound`, the connection is closed. */
void pool_give_back(struct pool *pool, struct connection *connection, enum pool_use use,
                    bool is_sound);

struct pool_counters pool_counters(const struct pool *pool);

/* Has each connection drop its prepared statements before it is next used. */
void pool_outdate_statements(struct pool *pool);

struct engine *pool_engine(const struct pool *pool);
bool pool_is_behind_pooler(const struct pool *pool);
