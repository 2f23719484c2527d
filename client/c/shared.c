/* The handle that threads share. It has no thread of its own: one of the waiting callers drives
 * the client for all of them, and passes that job on once its own answer has come. A lone caller
 * thus pays for no hand-over, and a crowd's calls leave in one flush. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "client/c/client.h"
#include "client/c/reply.h"
#include "proto/base/list.h"

struct carpool_shared {
    pthread_mutex_t mutex;
    struct list arrived; /* riders not yet submitted; under the mutex */
    bool has_driver;     /* under the mutex */

    /* The driver's alone. */
    struct carpool_client *client;
    struct list riding; /* submitted, and not yet answered */
    struct rider *driver;
};

/* One blocked call, on its thread's stack. */
struct rider {
    struct list link;
    struct carpool_shared *shared;
    const struct carpool_request *request;
    struct carpool_reply *reply;
    bool is_answered;
    sem_t woken; /* posted once: when it is answered, or is to drive */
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
    list_init(&shared->riding);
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

/* The rider's thread may return at once, so nothing touches the rider after this. */
static void release(struct rider *rider)
{
    list_remove(&rider->link);
    rider->is_answered = true;
    if (rider != rider->shared->driver) {
        sem_post(&rider->woken);
    }
}

static void answer_rider(void *context, const struct carpool_answer *answer)
{
    struct rider *rider = context;
    reply_keep(rider->reply, rider->request, answer);
    release(rider);
}

static void board_arrivals(struct carpool_shared *shared)
{
    struct list arrived;
    list_init(&arrived);
    pthread_mutex_lock(&shared->mutex);
    list_splice(&arrived, &shared->arrived);
    pthread_mutex_unlock(&shared->mutex);

    LIST_EACH (link, &arrived) {
        struct rider *rider = CONTAINER_OF(link, struct rider, link);
        const enum carpool_status status =
            carpool_submit(shared->client, rider->request, answer_rider, rider);
        if (status != CARPOOL_OK) {
            reply_refuse(rider->reply, status);
            release(rider);
        }
    }
    list_splice(&shared->riding, &arrived);
}

/* To the latest rider, who is likely to stay longest. */
static void pass_the_wheel(struct carpool_shared *shared)
{
    pthread_mutex_lock(&shared->mutex);
    const struct list *riders =
        list_is_empty(&shared->arrived) ? &shared->riding : &shared->arrived;
    struct rider *next =
        list_is_empty(riders) ? NULL : CONTAINER_OF(riders->previous, struct rider, link);
    shared->has_driver = next != NULL;
    pthread_mutex_unlock(&shared->mutex);
    if (next != NULL) {
        sem_post(&next->woken);
    }
}

static void drive(struct carpool_shared *shared, struct rider *self)
{
    shared->driver = self;
    while (!self->is_answered) {
        board_arrivals(shared);
        carpool_poll(shared->client, self->is_answered ? 0 : -1);
    }
    pass_the_wheel(shared);
}

/* Returns when `rider` is answered, or is to drive. */
static void queue_up(struct carpool_shared *shared, struct rider *rider)
{
    pthread_mutex_lock(&shared->mutex);
    const bool is_first_arrival = list_is_empty(&shared->arrived);
    const bool has_driver = shared->has_driver;
    list_append(&shared->arrived, &rider->link);
    shared->has_driver = true;
    pthread_mutex_unlock(&shared->mutex);
    if (!has_driver) {
        return;
    }
    if (is_first_arrival) {
        client_interrupt(shared->client);
    }
    while (sem_wait(&rider->woken) != 0) {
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
    struct rider rider = {.shared = shared, .request = request, .reply = reply};
    sem_init(&rider.woken, 0, 0);
    queue_up(shared, &rider);
    if (!rider.is_answered) {
        drive(shared, &rider);
    }
    sem_destroy(&rider.woken);
    pthread_setcancelstate(cancel_state, NULL);
    return reply->answer.outcome.status;
}
