/* The memory that the three doors together hold for their callers: requests that are arriving,
 * calls in progress, and answers that are not yet sent. session.h decides what each level means for
 * one caller. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

enum {
    /* From here on, a caller is read only up to an equal share of this. */
    QUOTA_SHARED_BYTES = 64 << 20,
    /* Callers are read only as fast as they are answered, and the stalled ones are dropped. */
    QUOTA_SHORT_BYTES = 192 << 20,
    /* Only callers that hold little are served. */
    QUOTA_FULL_BYTES = 256 << 20,
    /* Only those that hold next to nothing are. */
    QUOTA_SPENT_BYTES = 512 << 20,
    /* How long a caller may leave its answers unread while memory is short. */
    QUOTA_STALLED_US = 5 * 1000 * 1000,
    /* A door tells the others of its use in steps of this size, so that a call costs no atomic
     * write. */
    QUOTA_STEP_BYTES = 16 << 10,
};

/* One door's use of the quota. Starts zeroed, and belongs to that door's thread. */
struct quota {
    ptrdiff_t untold_bytes;    /* taken or given back, and not yet in quota_told_bytes */
    size_t busy_session_count; /* those with a call in progress */
};

extern atomic_ptrdiff_t quota_told_bytes;

/* Takes that many bytes, or gives them back if it is negative. */
static inline void quota_add(struct quota *quota, ptrdiff_t size_bytes)
{
    quota->untold_bytes += size_bytes;
    if (quota->untold_bytes > QUOTA_STEP_BYTES || quota->untold_bytes < -QUOTA_STEP_BYTES) {
        atomic_fetch_add_explicit(&quota_told_bytes, quota->untold_bytes, memory_order_relaxed);
        quota->untold_bytes = 0;
    }
}

/* By all the doors. */
static inline size_t quota_used_bytes(const struct quota *quota)
{
    return (size_t)(atomic_load_explicit(&quota_told_bytes, memory_order_relaxed) +
                    quota->untold_bytes);
}
