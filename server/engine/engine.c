#include "server/engine/engine.h"

#include <event2/event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/log/log.h"
#include "shm/spin.h"

enum {
    /* How long callers get to take their last answers. */
    GRACE_US = 5 * 1000 * 1000,
    /* How long a run of calls that need no batch may keep the engine from its descriptors. */
    LONGEST_DEAF_US = 200,
};

struct engine {
    struct core *core;
    struct event_base *events;
    struct event *signals;
    /* A timerfd: libevent's own timers are either coarse, or cost a system call each turn. */
    struct event *alarm;
    int64_t alarm_us;
    struct list doors;
    struct spin spin;
    int64_t now_us;
    bool clock_is_stale;
    int64_t drain_delay_us;
    int64_t stop_due_us;
    int64_t grace_ends_us;
    atomic_bool leaving; /* unready, though perhaps still serving */
    bool stopping;
    atomic_bool database_up;
};

static struct door *door_of(struct list *link)
{
    return CONTAINER_OF(link, struct door, link);
}

int64_t engine_read_clock(struct engine *engine)
{
    engine->now_us = clock_now_us();
    engine->clock_is_stale = false;
    core_set_time(engine->core, engine->now_us);
    return engine->now_us;
}

static void begin_stop(struct engine *engine)
{
    if (engine->stopping) {
        return;
    }
    engine->stopping = true;
    engine->leaving = true;
    engine->stop_due_us = CORE_NEVER;
    core_stop(engine->core);
    LIST_EACH (link, &engine->doors) {
        door_of(link)->stop(door_of(link));
    }
}

/* A second signal cuts the drain delay short. */
static void on_signal(int descriptor, [[maybe_unused]] short what, void *argument)
{
    struct engine *engine = argument;
    struct signalfd_siginfo signal;
    if (read(descriptor, &signal, sizeof signal) != sizeof signal || engine->stopping) {
        return;
    }
    const int64_t delay_us = engine->leaving ? 0 : engine->drain_delay_us;
    engine->leaving = true;
    engine->stop_due_us = engine_read_clock(engine) + delay_us;
    if (delay_us > 0) {
        log_info("no longer ready; serving on until the drain delay has passed");
    }
}

static void on_alarm(int descriptor, [[maybe_unused]] short what, void *argument)
{
    struct engine *engine = argument;
    uint64_t count = 0;
    if (read(descriptor, &count, sizeof count) == sizeof count) {
        engine->alarm_us = CORE_NEVER;
    }
}

static struct event *watch(struct engine *engine, int descriptor, event_callback_fn callback)
{
    struct event *event =
        event_new(engine->events, descriptor, EV_READ | EV_PERSIST, callback, engine);
    memory_require(descriptor >= 0 && event != NULL && event_add(event, NULL) == 0);
    return event;
}

static void unwatch(struct event *event)
{
    const int descriptor = event_get_fd(event);
    event_free(event);
    close(descriptor);
}

struct engine *engine_new(struct core *core, int64_t drain_delay_us)
{
    struct engine *engine = memory_new(1, sizeof *engine);
    engine->core = core;
    engine->drain_delay_us = drain_delay_us;
    engine->events = event_base_new();
    memory_require(engine->events != NULL);
    engine->alarm_us = CORE_NEVER;
    engine->stop_due_us = CORE_NEVER;
    engine->grace_ends_us = CORE_NEVER;
    list_init(&engine->doors);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    engine->signals = watch(engine, signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), on_signal);
    engine->alarm =
        watch(engine, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), on_alarm);
    engine_read_clock(engine);
    return engine;
}

void engine_free(struct engine *engine)
{
    unwatch(engine->signals);
    unwatch(engine->alarm);
    event_base_free(engine->events);
    free(engine);
}

static bool drain_doors(void *argument)
{
    struct engine *engine = argument;
    bool any = false;
    LIST_EACH (link, &engine->doors) {
        any |= door_of(link)->drain(door_of(link));
    }
    return any;
}

static void flush_doors(struct engine *engine)
{
    LIST_EACH (link, &engine->doors) {
        door_of(link)->flush(door_of(link));
    }
}

/* An alarm that comes early only costs a turn, so it is never moved back. */
static void set_alarm(struct engine *engine)
{
    int64_t due_us = core_next_due_us(engine->core);
    const int64_t own_us = engine->stopping ? engine->grace_ends_us : engine->stop_due_us;
    if (own_us < due_us) {
        due_us = own_us;
    }
    if (due_us >= engine->alarm_us) {
        return;
    }
    const struct itimerspec when = {.it_value = {due_us / 1000000, due_us % 1000000 * 1000}};
    timerfd_settime(event_get_fd(engine->alarm), TFD_TIMER_ABSTIME, &when, NULL);
    engine->alarm_us = due_us;
}

static void sleep_until_event(struct engine *engine)
{
    bool may_sleep = true;
    LIST_EACH (link, &engine->doors) {
        may_sleep &= door_of(link)->may_sleep(door_of(link));
    }
    set_alarm(engine);
    event_base_loop(engine->events, may_sleep ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

/* Spinning is only for the next request. While a batch is out, the database needs the core. */
static bool spin_for_requests(struct engine *engine)
{
    const int64_t until_us = engine->now_us + LONGEST_DEAF_US;
    while (core_is_idle(engine->core) && !engine->stopping) {
        if (engine->now_us >= until_us) {
            return true;
        }
        engine->clock_is_stale = true;
        if (!spin_wait(&engine->spin, drain_doors, engine)) {
            break;
        }
        if (engine->clock_is_stale) {
            engine_read_clock(engine);
        }
        core_dispatch(engine->core);
        flush_doors(engine);
    }
    return false;
}

static void wait_for_work(struct engine *engine)
{
    const bool is_busy = spin_for_requests(engine);
    engine->clock_is_stale = true;
    if (is_busy) {
        set_alarm(engine);
        event_base_loop(engine->events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    } else {
        sleep_until_event(engine);
    }
}

static bool has_finished(struct engine *engine)
{
    if (!engine->stopping || !core_is_idle(engine->core)) {
        return false;
    }
    if (engine->grace_ends_us == CORE_NEVER) {
        engine->grace_ends_us = engine->now_us + GRACE_US;
    }
    bool doors_done = true;
    LIST_EACH (link, &engine->doors) {
        doors_done &= door_of(link)->is_done(door_of(link));
    }
    return doors_done || engine->now_us >= engine->grace_ends_us;
}

static void turn(struct engine *engine)
{
    if (engine_read_clock(engine) >= engine->stop_due_us) {
        log_info("stopping: finishing the calls already admitted");
        begin_stop(engine);
    }
    drain_doors(engine);
    core_dispatch(engine->core);
    flush_doors(engine);
}

void engine_run(struct engine *engine)
{
    turn(engine);
    while (!has_finished(engine)) {
        wait_for_work(engine);
        turn(engine);
    }
    engine_halt(engine);
}

void engine_halt(struct engine *engine)
{
    begin_stop(engine);
    LIST_EACH (link, &engine->doors) {
        if (door_of(link)->halt != NULL) {
            door_of(link)->halt(door_of(link));
        }
    }
}

void engine_add_door(struct engine *engine, struct door *door)
{
    list_append(&engine->doors, &door->link);
}

void engine_remove_door(struct door *door)
{
    list_remove(&door->link);
}

struct event_base *engine_events(const struct engine *engine)
{
    return engine->events;
}

struct core *engine_core(const struct engine *engine)
{
    return engine->core;
}

int64_t engine_now_us(const struct engine *engine)
{
    return engine->now_us;
}

void engine_submit(struct engine *engine, struct call *call, struct origin *origin)
{
    if (engine->clock_is_stale) {
        engine_read_clock(engine);
    }
    core_submit(engine->core, call, origin);
}

bool engine_is_ready(const struct engine *engine)
{
    return engine->database_up && !engine->leaving;
}

bool engine_is_leaving(const struct engine *engine)
{
    return engine->leaving;
}

void engine_set_database_up(struct engine *engine, bool up)
{
    engine->database_up = up;
}
