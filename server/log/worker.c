#include "server/log/worker.h"

#include <signal.h>

bool worker_start(struct worker_thread *worker, const char *name, void *(*run)(void *),
                  void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&worker->thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(worker->thread, name);
    }
    return started;
}

void worker_wait(struct worker_thread *worker, int64_t deadline_ms)
{
    if (deadline_ms == WORKER_NEVER) {
        pthread_cond_wait(&worker->wake, &worker->lock);
        return;
    }
    const struct timespec deadline = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    pthread_cond_clockwait(&worker->wake, &worker->lock, CLOCK_MONOTONIC, &deadline);
}
