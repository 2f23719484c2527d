/* The system's clocks, as microseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

static inline int64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The monotonic one. */
static inline int64_t clock_now_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

static inline int64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

/* A duration as libevent takes it. */
static inline struct timeval clock_timeval(int64_t duration_us)
{
    return (struct timeval){duration_us / 1000000, duration_us % 1000000};
}
