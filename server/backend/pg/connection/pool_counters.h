#pragma once

#include <stdint.h>

struct pool_counters {
    uint64_t connections_idle; /* now */
    uint64_t connections_busy; /* now */
    uint64_t connections_max;
    uint64_t connects;
    uint64_t connect_failures;
    uint64_t connections_lost;
    uint64_t database_up; /* now: 0 or 1 */
};
