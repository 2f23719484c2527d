#include "client/c/connection/poller.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/text.h"

static bool add(struct poller *poller, int descriptor, enum poller_event event)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.u32 = event};
    return descriptor >= 0 &&
           epoll_ctl(poller->descriptor, EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

bool poller_open(struct poller *poller)
{
    poller->descriptor = epoll_create1(EPOLL_CLOEXEC);
    poller->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    poller->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    poller->alarm_ns = NEVER_NS;
    return poller->descriptor >= 0 && add(poller, poller->wakeup, POLLER_WAKEUP) &&
           add(poller, poller->alarm, POLLER_ALARM);
}

void poller_close(struct poller *poller)
{
    const int descriptors[] = {poller->descriptor, poller->alarm, poller->wakeup};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0) {
            close(descriptors[i]);
        }
    }
}

bool poller_add_transport(struct poller *poller, int descriptor)
{
    return add(poller, descriptor, POLLER_TRANSPORT);
}

void poller_remove_transport(struct poller *poller, int descriptor)
{
    epoll_ctl(poller->descriptor, EPOLL_CTL_DEL, descriptor, NULL);
}

void poller_set_alarm(struct poller *poller, int64_t when_ns)
{
    if (when_ns >= poller->alarm_ns) {
        return;
    }
    const struct itimerspec setting = {
        .it_value = {.tv_sec = when_ns / NS_PER_SECOND, .tv_nsec = when_ns % NS_PER_SECOND},
    };
    timerfd_settime(poller->alarm, TFD_TIMER_ABSTIME, &setting, NULL);
    poller->alarm_ns = when_ns;
}

void poller_wake(const struct poller *poller)
{
    eventfd_write(poller->wakeup, 1);
}

/* A timerfd is read like an eventfd: eight bytes, which reset it. */
static void clear(int descriptor)
{
    eventfd_t count = 0;
    eventfd_read(descriptor, &count);
}

unsigned poller_wait(struct poller *poller, int64_t timeout_ms)
{
    struct epoll_event ready[3];
    const int count = epoll_wait(poller->descriptor, ready, COUNT_OF(ready),
                                 timeout_ms > INT_MAX ? -1 : (int)timeout_ms);
    unsigned events = count < 0 ? POLLER_SIGNAL : 0;
    for (int i = 0; i < count; i++) {
        events |= ready[i].data.u32;
    }
    if (events & POLLER_ALARM) {
        clear(poller->alarm);
        poller->alarm_ns = NEVER_NS;
    }
    if (events & POLLER_WAKEUP) {
        clear(poller->wakeup);
    }
    return events;
}
