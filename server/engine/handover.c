#include "server/engine/handover.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/core/core.h"

enum {
    MOST_CALLS_A_TURN = 4096,
};

struct handover {
    struct engine *engine;
    void (*wake)(void *context);
    void *context;
    int doorbell;

    /* The door's thread only. */
    struct list to_send;
    struct list collected;

    pthread_mutex_t lock;
    pthread_cond_t visited;
    struct list inbound;
    struct list outbound;
    struct list cancels; /* by cancel_link; the other lists go by handover_link */
    void (*visit)(void *argument);
    void *visit_argument;
    bool door_is_woken;
    bool is_closed;          /* to further calls */
    atomic_bool has_inbound; /* lets the engine look without the lock */
    atomic_bool engine_sleeps;
    _Atomic enum handover_stage stage;
    atomic_bool finished;

    /* The engine's thread only. */
    struct door door;
    struct origin origin;
    struct event *doorbell_event;
    struct list to_submit;
    struct list answered;
};

static struct handover *handover_of(struct door *door)
{
    return CONTAINER_OF(door, struct handover, door);
}

static struct call *take_call(struct list *calls)
{
    struct call *call = CONTAINER_OF(calls->next, struct call, handover_link);
    list_remove(&call->handover_link);
    return call;
}

static void on_answered(struct origin *origin, struct call *call)
{
    list_append(&CONTAINER_OF(origin, struct handover, origin)->answered, &call->handover_link);
}

/* With the lock held. */
static void take_inbound(struct handover *handover)
{
    handover->has_inbound = false;
    list_splice(&handover->to_submit, &handover->inbound);
    LIST_EACH (link, &handover->cancels) {
        list_remove(link);
        core_cancel(CONTAINER_OF(link, struct call, cancel_link));
    }
    if (handover->visit != NULL) {
        handover->visit(handover->visit_argument);
        handover->visit = NULL;
        pthread_cond_signal(&handover->visited);
    }
}

static bool drain(struct door *door)
{
    struct handover *handover = handover_of(door);
    if (atomic_load_explicit(&handover->engine_sleeps, memory_order_relaxed)) {
        handover->engine_sleeps = false;
    }
    const bool has_inbound = atomic_load_explicit(&handover->has_inbound, memory_order_relaxed);
    if (has_inbound) {
        pthread_mutex_lock(&handover->lock);
        take_inbound(handover);
        pthread_mutex_unlock(&handover->lock);
    }
    int count = 0;
    for (; count < MOST_CALLS_A_TURN && !list_is_empty(&handover->to_submit); count++) {
        engine_submit(handover->engine, take_call(&handover->to_submit), &handover->origin);
    }
    return has_inbound || count > 0;
}

static void send_back(struct handover *handover, struct list *calls)
{
    if (list_is_empty(calls)) {
        return;
    }
    pthread_mutex_lock(&handover->lock);
    list_splice(&handover->outbound, calls);
    const bool was_woken = handover->door_is_woken;
    handover->door_is_woken = true;
    pthread_mutex_unlock(&handover->lock);
    if (!was_woken) {
        handover->wake(handover->context);
    }
}

static void flush(struct door *door)
{
    send_back(handover_of(door), &handover_of(door)->answered);
}

/* Each side stores its flag and then loads the other's, all sequentially consistent, so at least
 * one of them sees the other. */
static bool may_sleep(struct door *door)
{
    struct handover *handover = handover_of(door);
    handover->engine_sleeps = true;
    return !handover->has_inbound && list_is_empty(&handover->to_submit);
}

static void ring_if_asleep(struct handover *handover)
{
    if (atomic_exchange(&handover->engine_sleeps, false)) {
        eventfd_write(handover->doorbell, 1);
    }
}

static void enter(struct handover *handover, enum handover_stage stage)
{
    handover->stage = stage;
    handover->wake(handover->context);
}

static void stop(struct door *door)
{
    enter(handover_of(door), HANDOVER_STOPPING);
}

static bool is_done(struct door *door)
{
    return handover_of(door)->finished;
}

static void halt(struct door *door)
{
    struct handover *handover = handover_of(door);
    pthread_mutex_lock(&handover->lock);
    handover->is_closed = true;
    take_inbound(handover);
    pthread_mutex_unlock(&handover->lock);
    while (drain(door)) {
    }
    flush(door);
    enter(handover, HANDOVER_HALTED);
}

/* Edge-triggered, so each ring is an event and the count never needs reading. */
static void on_doorbell([[maybe_unused]] int descriptor, [[maybe_unused]] short what,
                        [[maybe_unused]] void *none)
{
}

struct handover *handover_open(struct engine *engine, enum door_kind door,
                               void (*wake)(void *context), void *context)
{
    struct handover *handover = memory_new(1, sizeof *handover);
    handover->engine = engine;
    handover->wake = wake;
    handover->context = context;
    handover->origin = (struct origin){.door = door, .answered = on_answered};
    handover->door = (struct door){
        .drain = drain,
        .flush = flush,
        .may_sleep = may_sleep,
        .stop = stop,
        .is_done = is_done,
        .halt = halt,
    };
    list_init(&handover->to_send);
    list_init(&handover->collected);
    list_init(&handover->inbound);
    list_init(&handover->outbound);
    list_init(&handover->answered);
    list_init(&handover->cancels);
    list_init(&handover->to_submit);
    pthread_mutex_init(&handover->lock, NULL);
    pthread_cond_init(&handover->visited, NULL);
    handover->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    handover->doorbell_event = event_new(engine_events(engine), handover->doorbell,
                                         EV_READ | EV_PERSIST | EV_ET, on_doorbell, NULL);
    memory_require(handover->doorbell >= 0 && handover->doorbell_event != NULL &&
                   event_add(handover->doorbell_event, NULL) == 0);
    engine_add_door(engine, &handover->door);
    return handover;
}

void handover_close(struct handover *handover)
{
    engine_remove_door(&handover->door);
    event_free(handover->doorbell_event);
    close(handover->doorbell);
    pthread_cond_destroy(&handover->visited);
    pthread_mutex_destroy(&handover->lock);
    free(handover);
}

enum handover_stage handover_stage(const struct handover *handover)
{
    return handover->stage;
}

void handover_submit(struct handover *handover, struct call *call)
{
    list_append(&handover->to_send, &call->handover_link);
}

/* The engine marks a call only under the lock, and only while it is in `cancels`. The door takes it
 * out of there before it has the call back, so the engine never marks one that has been freed. */
void handover_cancel(struct handover *handover, struct call *call)
{
    if (call->has_cancel_link) {
        return;
    }
    call->has_cancel_link = true;
    pthread_mutex_lock(&handover->lock);
    list_append(&handover->cancels, &call->cancel_link);
    handover->has_inbound = true;
    pthread_mutex_unlock(&handover->lock);
    ring_if_asleep(handover);
}

void handover_flush(struct handover *handover)
{
    if (list_is_empty(&handover->to_send)) {
        return;
    }
    pthread_mutex_lock(&handover->lock);
    if (!handover->is_closed) {
        list_splice(&handover->inbound, &handover->to_send);
        handover->has_inbound = true;
    }
    pthread_mutex_unlock(&handover->lock);
    ring_if_asleep(handover);

    /* Any that are left came too late. */
    LIST_EACH (link, &handover->to_send) {
        CONTAINER_OF(link, struct call, handover_link)->outcome =
            outcome_of(CARPOOL_UNAVAILABLE, CORE_STOPPING_MESSAGE);
    }
    send_back(handover, &handover->to_send);
}

struct call *handover_collect(struct handover *handover)
{
    if (list_is_empty(&handover->collected)) {
        pthread_mutex_lock(&handover->lock);
        list_splice(&handover->collected, &handover->outbound);
        handover->door_is_woken = !list_is_empty(&handover->collected);
        pthread_mutex_unlock(&handover->lock);
    }
    if (list_is_empty(&handover->collected)) {
        return NULL;
    }
    struct call *call = take_call(&handover->collected);
    if (call->has_cancel_link) {
        pthread_mutex_lock(&handover->lock);
        list_remove(&call->cancel_link);
        pthread_mutex_unlock(&handover->lock);
    }
    return call;
}

bool handover_visit(struct handover *handover, void (*visit)(void *argument), void *argument)
{
    pthread_mutex_lock(&handover->lock);
    const bool running = !handover->is_closed;
    if (running) {
        handover->visit = visit;
        handover->visit_argument = argument;
        handover->has_inbound = true;
        ring_if_asleep(handover);
    }
    while (handover->visit != NULL) {
        pthread_cond_wait(&handover->visited, &handover->lock);
    }
    pthread_mutex_unlock(&handover->lock);
    return running;
}

void handover_finish(struct handover *handover)
{
    handover->finished = true;
    eventfd_write(handover->doorbell, 1);
}
