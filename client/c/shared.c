/* The handle that threads share, in the leader/followers pattern. It has no thread of its own: one
 * of the waiting callers, the leader, polls the client for all of them, and once its own answer has
 * come it wakes another to lead. A lone caller thus pays for no hand-over, and the calls of many
 * threads leave in one flush. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "client/c/client.h"
#include "client/c/reply.h"
#include "proto/base/list.h"

struct carpool_shared {
    pthread_mutex_t mutex;
    struct list arrived; /* waiters not yet submitted; under the mutex */
    bool has_leader;     /* under the mutex */

    /* The leader's alone. */
    struct carpool_client *client;
    struct list submitted; /* and not yet answered */
    struct waiter *leader;
};

/* One blocked call, on its thread's stack. */
struct waiter {
    struct list link;
    struct carpool_shared *shared;
    const struct carpool_request *request;
    struct carpool_reply *reply;
    bool is_answered;
    sem_t woken; /* posted once: when it is answered, or is to lead */
};

struct carpool_shared *carpool_shared_open(const struct carpool_options *options)
{
    struct carpool_client *client = carpool_open(options);
    if (client == NULL) {
        return NULL;
    }
    struct carpool_shared *shared = malloc(sizeof *shared);
    if (shared == NULL) {
        carpool_close(client);
        errno = ENOMEM;
        return NULL;
    }
    client_waive_order(client);
    *shared = (struct carpool_shared){.mutex = PTHREAD_MUTEX_INITIALIZER, .client = client};
    list_init(&shared->arrived);
    list_init(&shared->submitted);
    return shared;
}

void carpool_shared_close(struct carpool_shared *shared)
{
    if (shared != NULL) {
        carpool_close(shared->client);
        pthread_mutex_destroy(&shared->mutex);
        free(shared);
    }
}

/* The waiter's thread may return at once, so nothing touches the waiter after this. */
static void release(struct waiter *waiter)
{
    list_remove(&waiter->link);
    waiter->is_answered = true;
    if (waiter != waiter->shared->leader) {
        sem_post(&waiter->woken);
    }
}

static void answer_waiter(void *context, const struct carpool_answer *answer)
{
    struct waiter *waiter = context;
    reply_keep(waiter->reply, waiter->request, answer);
    release(waiter);
}

static void submit_arrivals(struct carpool_shared *shared)
{
    struct list arrived;
    list_init(&arrived);
    pthread_mutex_lock(&shared->mutex);
    list_splice(&arrived, &shared->arrived);
    pthread_mutex_unlock(&shared->mutex);

    LIST_EACH (link, &arrived) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        const enum carpool_status status =
            carpool_submit(shared->client, waiter->request, answer_waiter, waiter);
        if (status != CARPOOL_OK) {
            reply_refuse(waiter->reply, status);
            release(waiter);
        }
    }
    list_splice(&shared->submitted, &arrived);
}

/* It is the latest waiter, which is likely to wait longest. */
static void choose_next_leader(struct carpool_shared *shared)
{
    pthread_mutex_lock(&shared->mutex);
    const struct list *waiters =
        list_is_empty(&shared->arrived) ? &shared->submitted : &shared->arrived;
    struct waiter *next =
        list_is_empty(waiters) ? NULL : CONTAINER_OF(waiters->previous, struct waiter, link);
    shared->has_leader = next != NULL;
    pthread_mutex_unlock(&shared->mutex);
    if (next != NULL) {
        sem_post(&next->woken);
    }
}

static void lead(struct carpool_shared *shared, struct waiter *self)
{
    shared->leader = self;
    while (!self->is_answered) {
        submit_arrivals(shared);
        carpool_poll(shared->client, self->is_answered ? 0 : -1);
    }
    choose_next_leader(shared);
}

/* Returns when `waiter` is answered, or is to lead. */
static void queue_up(struct carpool_shared *shared, struct waiter *waiter)
{
    pthread_mutex_lock(&shared->mutex);
    const bool is_first_arrival = list_is_empty(&shared->arrived);
    const bool has_leader = shared->has_leader;
    list_append(&shared->arrived, &waiter->link);
    shared->has_leader = true;
    pthread_mutex_unlock(&shared->mutex);
    if (!has_leader) {
        return;
    }
    if (is_first_arrival) {
        client_interrupt(shared->client);
    }
    while (sem_wait(&waiter->woken) != 0) {
        /* A signal does not end the call. */
    }
}

enum carpool_status carpool_shared_call(struct carpool_shared *shared,
                                        const struct carpool_request *request,
                                        struct carpool_reply *reply)
{
    /* A cancelled thread would leave its stack in the others' lists. */
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct waiter waiter = {.shared = shared, .request = request, .reply = reply};
    sem_init(&waiter.woken, 0, 0);
    queue_up(shared, &waiter);
    if (!waiter.is_answered) {
        lead(shared, &waiter);
    }
    sem_destroy(&waiter.woken);
    pthread_setcancelstate(cancel_state, NULL);
    return reply->answer.outcome.status;
}
