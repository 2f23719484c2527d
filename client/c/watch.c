#include "client/c/watch.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/c/clock.h"
#include "proto/base/text.h"

static bool add(struct watch *watch, int descriptor, enum watch_event event)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.u32 = event};
    return descriptor >= 0 &&
           epoll_ctl(watch->descriptor, EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

bool watch_open(struct watch *watch)
{
    watch->descriptor = epoll_create1(EPOLL_CLOEXEC);
    watch->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    watch->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    watch->alarm_ns = NEVER_NS;
    return watch->descriptor >= 0 && add(watch, watch->bell, WATCH_BELL) &&
           add(watch, watch->alarm, WATCH_ALARM);
}

void watch_close(struct watch *watch)
{
    const int descriptors[] = {watch->descriptor, watch->alarm, watch->bell};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0) {
            close(descriptors[i]);
        }
    }
}

bool watch_add_transport(struct watch *watch, int descriptor)
{
    return add(watch, descriptor, WATCH_TRANSPORT);
}

void watch_remove_transport(struct watch *watch, int descriptor)
{
    epoll_ctl(watch->descriptor, EPOLL_CTL_DEL, descriptor, NULL);
}

void watch_set_alarm(struct watch *watch, int64_t when_ns)
{
    if (when_ns >= watch->alarm_ns) {
        return;
    }
    const struct itimerspec setting = {
        .it_value = {.tv_sec = when_ns / NS_PER_SECOND, .tv_nsec = when_ns % NS_PER_SECOND},
    };
    timerfd_settime(watch->alarm, TFD_TIMER_ABSTIME, &setting, NULL);
    watch->alarm_ns = when_ns;
}

void watch_ring(const struct watch *watch)
{
    eventfd_write(watch->bell, 1);
}

/* A timerfd is read like an eventfd: eight bytes, which reset it. */
static void clear(int descriptor)
{
    eventfd_t count = 0;
    eventfd_read(descriptor, &count);
}

unsigned watch_wait(struct watch *watch, int64_t timeout_ms)
{
    struct epoll_event ready[3];
    const int count = epoll_wait(watch->descriptor, ready, COUNT_OF(ready),
                                 timeout_ms > INT_MAX ? -1 : (int)timeout_ms);
    unsigned events = count < 0 ? WATCH_SIGNAL : 0;
    for (int i = 0; i < count; i++) {
        events |= ready[i].data.u32;
    }
    if (events & WATCH_ALARM) {
        clear(watch->alarm);
        watch->alarm_ns = NEVER_NS;
    }
    if (events & WATCH_BELL) {
        clear(watch->bell);
    }
    return events;
}
