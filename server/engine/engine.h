/* The one thread that owns the pipelines, the rings and the database connections. Each turn it
 * waits for events, reads the clock, drains every door, dispatches batches and flushes answers.
 * Engine thread only, except where noted; other threads go through handover.h. */
#pragma once

#include "server/core/call/call.h"

struct core;
struct engine;
struct event_base;

/* A door as the engine sees it, which it visits each turn. Embed it. Only `halt` may be NULL. */
struct door {
    struct list link; /* the engine's own */
    /* Submits a bounded amount of what has arrived. True if there was any. Must cost next to
     * nothing, and no system call, when nothing has. */
    bool (*drain)(struct door *door);
    /* Publishes this turn's answers and rings the doorbells. */
    void (*flush)(struct door *door);
    /* The engine is about to sleep: arrange for an event when more arrives, then look once more.
     * False if there is work already. */
    bool (*may_sleep)(struct door *door);
    /* Shutdown has begun: take no new connections. Core refuses new calls as UNAVAILABLE. */
    void (*stop)(struct door *door);
    /* After `stop`: whether every answer has left. The engine gives slow readers a few seconds. */
    bool (*is_done)(struct door *door);
    /* There will be no more turns. Core is idle, and still refuses what is submitted here. */
    void (*halt)(struct door *door);
};

/* `drain_delay_us` is how long it goes on serving after a stop signal, unready, so that a load
 * balancer can move on. */
[[nodiscard]] struct engine *engine_new(struct core *core, int64_t drain_delay_us);

/* After every door is closed. */
void engine_free(struct engine *engine);

/* Turns until SIGTERM or SIGINT, and then until every admitted call is answered and has left.
 * Those signals must be blocked in every thread. */
void engine_run(struct engine *engine);

/* Tells the doors that no turn will come. For a start-up that fails before engine_run. */
void engine_halt(struct engine *engine);

void engine_add_door(struct engine *engine, struct door *door);
void engine_remove_door(struct door *door);

/* For a door's or a backend's descriptors and timers. */
struct event_base *engine_events(const struct engine *engine);

struct core *engine_core(const struct engine *engine);

/* The monotonic clock, as of this turn. */
int64_t engine_now_us(const struct engine *engine);

/* Reads the clock anew, and tells core. For an event's callback, which may follow a long sleep. */
int64_t engine_read_clock(struct engine *engine);

/* Lends `call` to core until `origin->answered`. */
void engine_submit(struct engine *engine, struct call *call, struct origin *origin);

/* Any thread. Whether the database is reachable and shutdown has not begun. */
bool engine_is_ready(const struct engine *engine);

/* Any thread. Whether a stop signal has come; it may still be serving. */
bool engine_is_leaving(const struct engine *engine);

void engine_set_database_up(struct engine *engine, bool up);
