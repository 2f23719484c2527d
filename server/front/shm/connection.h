/* One shared-memory client, from its greeting until its last call is answered. Engine thread only.
 *
 * A connection is either active, and then the door polls its rings every turn, or parked: flagged
 * asleep, and costing nothing until its doorbell rings or one of its calls is answered. */
#pragma once

#include "server/engine/engine.h"
#include "server/front/session.h"
#include "server/front/shm/backlog.h"
#include "shm/channel.h"

/* What a door's connections have in common. */
struct shm_clients {
    struct engine *engine;
    struct list all; /* those that still have their socket */
    size_t count;
    struct list active;
    struct quota quota;
    struct buffer scratch; /* the answer being encoded */
};

enum shm_state {
    SHM_GREETING,
    SHM_OPEN,
    SHM_GONE, /* all that is left is to wait for its cancelled calls */
};

/* The door uses the two links, and flushes `channel`; the rest is the connection's own. */
struct shm_connection {
    struct list link;
    struct list active_link;

    struct shm_clients *clients;
    struct origin origin;
    struct credential credential;
    enum shm_state state;
    struct event *readable;
    struct channel channel;
    struct backlog backlog;
    struct session session;
    uint64_t progress; /* the rings' positions, and when they were seen to change */
    int64_t progress_us;
};

/* Takes `socket`, and waits for the client's greeting. */
void shm_connection_accept(struct shm_clients *clients, int socket);

/* For an active connection: sends waiting answers, and submits calls until they have `max_items`
 * items. Returns the items submitted, at least 1 if anything moved. May park or close it. */
size_t shm_connection_serve(struct shm_connection *connection, size_t max_items);

/* For an active connection. False if it has work, and stays active. */
bool shm_connection_park(struct shm_connection *connection);

/* While memory is short: closes the connection if it holds more than a little, and has let
 * seconds pass without reading its answers or finishing its request. */
void shm_connection_close_if_stalled(struct shm_connection *connection);

/* Tells the client that the server is leaving. May close the connection. */
void shm_connection_stop(struct shm_connection *connection);

/* Whether everything that the client sent has its answer in the ring. */
bool shm_connection_is_done(struct shm_connection *connection);

/* Hangs up, frees the segment and cancels the calls. Do not use `connection` again. */
void shm_connection_close(struct shm_connection *connection);
