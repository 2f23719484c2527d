#include "server/core/batch/tuning.h"

enum {
    /* Longer than another replica's batch holds its rows, and short enough for the batch-mates. */
    USUAL_LOCK_WAIT_US = 100 * 1000,
    BRIEF_LOCK_WAIT_US = 2 * 1000,
    IMPATIENCE_US = 500 * 1000,
    /* Shared out among the writes set aside, so that each gets its next turn about this soon. */
    ASIDE_ROUND_US = 200 * 1000,
    ONE_WAVE_US = 1000 * 1000,
    /* A far database gets a slot more for each such part of the way there and back, and so is sent
     * about as many batches a second as a near one. */
    ROUND_TRIP_PER_SLOT_US = 250,
    ATTEMPTS_BEFORE_SPLIT = 3,
    MOST_ATTEMPTS = 40,
};

struct tuning tuning_new(uint32_t batch_size)
{
    return (struct tuning){.batch_size = batch_size, .size_limit = batch_size};
}

/* Smaller batches waste less on each failure. The limit settles where one in four fails. */
void tuning_note_whole_batch(struct tuning *tuning, bool succeeded)
{
    const uint32_t limit = tuning->size_limit;
    const uint32_t wanted = succeeded ? limit + limit / 4 + 1 : (limit + 1) / 2;
    tuning->size_limit = wanted < tuning->batch_size ? wanted : tuning->batch_size;
}

/* A batch that was impatient already does not prolong it, so patience is tried again in time. */
void tuning_note_lock(struct tuning *tuning, int64_t started_us, int64_t now_us)
{
    if (started_us >= tuning->impatient_until_us) {
        tuning->impatient_until_us = now_us + IMPATIENCE_US;
    }
}

void tuning_note_lost_waves(struct tuning *tuning, int64_t now_us)
{
    tuning->one_wave_until_us = now_us + ONE_WAVE_US;
}

void tuning_note_served(struct tuning *tuning, size_t served, size_t answer_bytes, size_t held,
                        int64_t now_us)
{
    tuning->answer_bytes = answer_bytes / served;
    if (held == 0) {
        tuning->laps_us[0] = 0;
        tuning->laps_us[1] = 0;
    } else if (served < tuning->lap_items_to_go) {
        tuning->lap_items_to_go -= served;
        return;
    } else if (tuning->lap_items_to_go > 0) {
        tuning->laps_us[1] = tuning->laps_us[0];
        tuning->laps_us[0] = now_us - tuning->lap_started_us;
    }
    tuning->lap_started_us = now_us;
    tuning->lap_items_to_go = held;
}

uint32_t tuning_most_items(const struct tuning *tuning)
{
    const size_t affordable = TUNING_BATCH_BYTES / (tuning->answer_bytes + 1);
    return affordable < tuning->size_limit ? (uint32_t)affordable : tuning->size_limit;
}

bool tuning_allows_waves(const struct tuning *tuning, int64_t now_us)
{
    return now_us >= tuning->one_wave_until_us;
}

int64_t tuning_lock_wait_us(const struct tuning *tuning, int64_t now_us)
{
    return now_us < tuning->impatient_until_us ? BRIEF_LOCK_WAIT_US : USUAL_LOCK_WAIT_US;
}

int64_t tuning_aside_lock_wait_us(size_t others)
{
    return BRIEF_LOCK_WAIT_US + ASIDE_ROUND_US / (int64_t)(others + 1);
}

/* Waiting for a slot lets a batch grow. That gains nothing if it is full already, and costs more
 * than it gains while the slots are taken by batches on their way to a far database. */
bool tuning_borrows_slot(int64_t borrowed, bool is_batch_full, int64_t round_trip_us)
{
    return is_batch_full || borrowed < round_trip_us / ROUND_TRIP_PER_SLOT_US;
}

bool tuning_retries(uint32_t attempts, bool is_alone)
{
    return attempts < (is_alone ? MOST_ATTEMPTS : ATTEMPTS_BEFORE_SPLIT);
}

/* It goes by the quicker lap, so that one stall of the database is not taken for its pace. */
bool tuning_is_time_enough(const struct tuning *tuning, int64_t time_us)
{
    const int64_t *laps_us = tuning->laps_us;
    const int64_t lap_us = laps_us[0] < laps_us[1] ? laps_us[0] : laps_us[1];
    return time_us >= lap_us + lap_us / 2;
}
