#include "server/engine/offload.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/base/memory.h"

struct offload {
    void (*work)(void *argument);
    void (*done)(void *argument);
    void *argument;
    pthread_t thread;
    int ended_descriptor;
    struct event *ended;
};

static void *run(void *argument)
{
    struct offload *offload = argument;
    offload->work(offload->argument);
    eventfd_write(offload->ended_descriptor, 1);
    return NULL;
}

void offload_wait(struct offload *offload)
{
    pthread_join(offload->thread, NULL);
    const struct offload ended = *offload;
    event_free(offload->ended);
    close(offload->ended_descriptor);
    free(offload);
    ended.done(ended.argument);
}

static void on_ended([[maybe_unused]] int descriptor, [[maybe_unused]] short what, void *offload)
{
    offload_wait(offload);
}

struct offload *offload_start(struct event_base *events, void (*work)(void *argument),
                              void (*done)(void *argument), void *argument)
{
    const int descriptor = eventfd(0, EFD_CLOEXEC);
    if (descriptor < 0) {
        return NULL;
    }
    struct offload *offload = memory_new(1, sizeof *offload);
    *offload = (struct offload){
        .work = work,
        .done = done,
        .argument = argument,
        .ended_descriptor = descriptor,
    };
    if (pthread_create(&offload->thread, NULL, run, offload) != 0) {
        close(descriptor);
        free(offload);
        return NULL;
    }
    offload->ended = event_new(events, descriptor, EV_READ, on_ended, offload);
    memory_require(offload->ended != NULL && event_add(offload->ended, NULL) == 0);
    return offload;
}
