/* How long a full lane takes to serve all that it holds: one lap. Zeroed, it knows nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pace {
    int64_t lap_started_us;
    size_t items_to_go; /* in this lap; 0 before the first */
    int64_t laps_us[2]; /* the last two */
};

/* A batch of `served` items is done, of the `held` that the lane had admitted. */
static inline void pace_note(struct pace *pace, size_t served, size_t held, int64_t now_us)
{
    if (served < pace->items_to_go) {
        pace->items_to_go -= served;
        return;
    }
    if (pace->items_to_go > 0) {
        pace->laps_us[1] = pace->laps_us[0];
        pace->laps_us[0] = now_us - pace->lap_started_us;
    }
    pace->lap_started_us = now_us;
    pace->items_to_go = held;
}

/* Whether a call let in now is likely to be served in `time_us`. It goes by the quicker lap, so
 * that one stall of the database is not taken for its pace. */
static inline bool pace_allows(const struct pace *pace, int64_t time_us)
{
    const int64_t *laps_us = pace->laps_us;
    const int64_t lap_us = laps_us[0] < laps_us[1] ? laps_us[0] : laps_us[1];
    return time_us >= lap_us + lap_us / 2;
}
