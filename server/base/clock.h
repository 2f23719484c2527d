/* The monotonic clock, in the units that the server uses. */
#pragma once

#include <sys/time.h>

#include "proto/base/clock.h"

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
