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

/* A cancellation makes the same round trip as its call, and the door gets the call back only when
 * both have returned. So the engine never marks a call that the door has freed. */
enum mark {
    CALL_IS_OUT = 1 << 0,
    CANCEL_IS_OUT = 1 << 1,
    WAS_CANCELLED = 1 << 2,
};

struct load {
    struct list calls;   /* by handover_link */
    struct list cancels; /* by cancel_link */
};

struct handover {
    struct engine *engine;
    struct handover_hooks hooks;
    int doorbell;

    /* The door's thread only. */
    struct load to_send;
    struct load collected;

    pthread_mutex_t lock;
    pthread_cond_t visited;
    struct load inbound;
    struct load outbound;
    void (*visit)(void *argument);
    void *visit_argument;
    bool door_is_woken;
    bool halted;
    atomic_bool has_inbound; /* lets the engine look without the lock */
    atomic_bool engine_sleeps;
    atomic_bool finished;

    /* The engine's thread only. */
    struct door door;
    struct origin origin;
    struct event *doorbell_event;
    struct list to_submit;
    struct load answered;
};

static void load_init(struct load *load)
{
    list_init(&load->calls);
    list_init(&load->cancels);
}

static bool load_is_empty(const struct load *load)
{
    return list_is_empty(&load->calls) && list_is_empty(&load->cancels);
}

static void load_move(struct load *to, struct load *from)
{
    list_splice(&to->calls, &from->calls);
    list_splice(&to->cancels, &from->cancels);
}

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
    list_append(&CONTAINER_OF(origin, struct handover, origin)->answered.calls,
                &call->handover_link);
}

/* With the lock held. */
static void take_inbound(struct handover *handover)
{
    handover->has_inbound = false;
    list_splice(&handover->to_submit, &handover->inbound.calls);
    LIST_EACH (link, &handover->inbound.cancels) {
        engine_cancel(handover->engine, CONTAINER_OF(link, struct call, cancel_link));
    }
    list_splice(&handover->answered.cancels, &handover->inbound.cancels);
    if (handover->visit != NULL) {
        handover->visit(handover->visit_argument);
        handover->visit = NULL;
        pthread_cond_signal(&handover->visited);
    }
}

static bool drain(struct door *door)
{
    struct handover *handover = handover_of(door);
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

static void send_back(struct handover *handover, struct load *load)
{
    if (load_is_empty(load)) {
        return;
    }
    pthread_mutex_lock(&handover->lock);
    load_move(&handover->outbound, load);
    const bool was_woken = handover->door_is_woken;
    handover->door_is_woken = true;
    pthread_mutex_unlock(&handover->lock);
    if (!was_woken) {
        handover->hooks.wake(handover->hooks.context);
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

static void awake(struct door *door)
{
    atomic_store_explicit(&handover_of(door)->engine_sleeps, false, memory_order_relaxed);
}

static void stop(struct door *door)
{
    handover_of(door)->hooks.stop(handover_of(door)->hooks.context);
}

static bool is_done(struct door *door)
{
    return handover_of(door)->finished;
}

static void halt(struct door *door)
{
    struct handover *handover = handover_of(door);
    pthread_mutex_lock(&handover->lock);
    handover->halted = true;
    take_inbound(handover);
    pthread_mutex_unlock(&handover->lock);
    while (drain(door)) {
    }
    flush(door);
}

/* Edge-triggered, so each ring is an event and the count never needs reading. */
static void on_doorbell(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    (void)argument;
}

struct handover *handover_open(struct engine *engine, enum door_kind door,
                               struct handover_hooks hooks)
{
    struct handover *handover = memory_new(1, sizeof *handover);
    handover->engine = engine;
    handover->hooks = hooks;
    handover->origin = (struct origin){.door = door, .answered = on_answered};
    handover->door = (struct door){
        .drain = drain,
        .flush = flush,
        .may_sleep = may_sleep,
        .awake = awake,
        .stop = stop,
        .is_done = is_done,
        .halt = halt,
    };
    load_init(&handover->to_send);
    load_init(&handover->collected);
    load_init(&handover->inbound);
    load_init(&handover->outbound);
    load_init(&handover->answered);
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

void handover_submit(struct handover *handover, struct call *call)
{
    call->handover_marks = CALL_IS_OUT;
    list_append(&handover->to_send.calls, &call->handover_link);
}

void handover_cancel(struct handover *handover, struct call *call)
{
    if (call->handover_marks == CALL_IS_OUT) {
        call->handover_marks |= CANCEL_IS_OUT | WAS_CANCELLED;
        list_append(&handover->to_send.cancels, &call->cancel_link);
    }
}

static void refuse_unsent(struct handover *handover)
{
    LIST_EACH (link, &handover->to_send.calls) {
        CONTAINER_OF(link, struct call, handover_link)->outcome =
            outcome_of(CARPOOL_UNAVAILABLE, CORE_STOPPING_MESSAGE);
    }
    send_back(handover, &handover->to_send);
}

void handover_flush(struct handover *handover)
{
    if (load_is_empty(&handover->to_send)) {
        return;
    }
    pthread_mutex_lock(&handover->lock);
    const bool halted = handover->halted;
    if (!halted) {
        load_move(&handover->inbound, &handover->to_send);
        handover->has_inbound = true;
    }
    pthread_mutex_unlock(&handover->lock);
    if (halted) {
        refuse_unsent(handover);
    } else {
        ring_if_asleep(handover);
    }
}

/* NULL if it was a call whose cancellation is still out, or the other way round. */
static struct call *take_collected(struct load *collected)
{
    struct call *call = NULL;
    if (list_is_empty(&collected->calls)) {
        call = CONTAINER_OF(collected->cancels.next, struct call, cancel_link);
        list_remove(&call->cancel_link);
        call->handover_marks &= ~CANCEL_IS_OUT;
    } else {
        call = take_call(&collected->calls);
        call->handover_marks &= ~CALL_IS_OUT;
    }
    return (call->handover_marks & (CALL_IS_OUT | CANCEL_IS_OUT)) == 0 ? call : NULL;
}

struct call *handover_collect(struct handover *handover)
{
    struct call *call = NULL;
    while (call == NULL) {
        if (load_is_empty(&handover->collected)) {
            pthread_mutex_lock(&handover->lock);
            load_move(&handover->collected, &handover->outbound);
            handover->door_is_woken = !load_is_empty(&handover->collected);
            pthread_mutex_unlock(&handover->lock);
        }
        if (load_is_empty(&handover->collected)) {
            return NULL;
        }
        call = take_collected(&handover->collected);
    }
    return call;
}

bool handover_visit(struct handover *handover, void (*visit)(void *argument), void *argument)
{
    pthread_mutex_lock(&handover->lock);
    const bool running = !handover->halted;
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
