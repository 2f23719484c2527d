/* How large a lane makes its batches, how many it runs, and how long they wait for locked rows.
 * It only computes: it knows nothing of units, lists or handlers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* Of a batch's items, and of the answers that the last batch leads us to expect. */
    TUNING_BATCH_BYTES = 4 << 20,
    /* Within a transaction, each update of a row has to pass all the versions before it. */
    TUNING_MOST_WAVES = 64,
    /* From this many items on, a second statement costs less than it gains. */
    TUNING_SMALLEST_CROWD = 128,
};

/* What a lane has learned from its batches. */
struct tuning {
    uint32_t batch_size;
    uint32_t size_limit;        /* `batch_size`, or less while batches keep failing */
    size_t answer_bytes;        /* for each entry of the last batch */
    int64_t impatient_until_us; /* a locked row was just met, and more are likely */
    int64_t one_wave_until_us;  /* later waves were just rolled back */

    /* A lap is the time that a full lane takes to serve all that it holds. */
    int64_t lap_started_us;
    size_t lap_items_to_go; /* 0 before the first */
    int64_t laps_us[2];     /* the last two */
};

struct tuning tuning_new(uint32_t batch_size);

/* A batch as the queue gave it, not a piece of one, has succeeded or has failed by an item's fault.
 */
void tuning_note_whole_batch(struct tuning *tuning, bool succeeded);

void tuning_note_lock(struct tuning *tuning, int64_t started_us, int64_t now_us);
void tuning_note_lost_waves(struct tuning *tuning, int64_t now_us);

/* A batch of `served` items is done. `held` is how many the lane has admitted, if calls are waiting
 * for room; else 0. */
void tuning_note_served(struct tuning *tuning, size_t served, size_t answer_bytes, size_t held,
                        int64_t now_us);

uint32_t tuning_most_items(const struct tuning *tuning);
bool tuning_allows_waves(const struct tuning *tuning, int64_t now_us);

int64_t tuning_lock_wait_us(const struct tuning *tuning, int64_t now_us);

/* For a write that was set aside, while `others` wait to try too. */
int64_t tuning_aside_lock_wait_us(size_t others);

/* Whether to start one more batch than the lane has slots for, on top of those `borrowed`. */
bool tuning_borrows_slot(int64_t borrowed, bool is_batch_full, int64_t round_trip_us);

/* Whether a batch that failed by nobody's fault should run again as it is. */
bool tuning_retries(uint32_t attempts, bool is_alone);

/* Whether a call let into a full lane now is likely to be served in `time_us`. */
bool tuning_is_time_enough(const struct tuning *tuning, int64_t time_us);
