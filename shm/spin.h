/* Whether to busy-wait before sleeping. A wake-up across cores costs tens of microseconds, so a
 * short spin is the faster way to meet a prompt peer; but it steals a core from a slow one. Spins
 * that find news earn credit, fruitless ones use it up, and without credit there is only a rare
 * probe. Keep one for each kind of wait, on one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SPIN_BUDGET_NS = 50000,
};

/* Starts zeroed. */
struct spin {
    uint32_t credit;
    uint32_t rest_length; /* how many waits the last rest skipped; doubles while probes fail */
    uint32_t rest_left;
};

/* Calls `has_news` until it is true or the budget is spent; while resting, just once. False: go
 * to sleep. Makes no system call of its own. */
[[nodiscard]] bool spin_wait(struct spin *spin, bool (*has_news)(void *context), void *context);
