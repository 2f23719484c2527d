/* A background thread and the lock around what it shares with those who feed it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define WORKER_NEVER INT64_MAX

struct worker_thread {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
};

#define WORKER_INITIALIZER                                                  \
    {                                                                       \
        .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER \
    }

/* The thread takes no signals, so a closed pipe or socket is only an error to it. */
[[nodiscard]] bool worker_start(struct worker_thread *worker, const char *name,
                                void *(*run)(void *), void *argument);

/* With the lock held. Sleeps until `wake` is signalled, or until clock_now_ms reaches
 * `deadline_ms`. */
void worker_wait(struct worker_thread *worker, int64_t deadline_ms);
