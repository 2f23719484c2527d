#include "shm/spin.h"

#include "proto/base/clock.h"

/* A spin that fails wastes its whole budget, and one that finds news saves about half as much, so a
 * failure costs more credit than a success earns. */
enum {
    HIT_CREDIT = 1,
    MISS_COST = 2,
    MAX_CREDIT = 8,
    SHORTEST_REST = 4,
    LONGEST_REST = 1024,
};

/* Leaves the core's resources to its other hardware thread for a moment. */
static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void note_hit(struct spin *spin)
{
    if (spin->credit < MAX_CREDIT) {
        spin->credit += HIT_CREDIT;
    } else {
        spin->rest_length = 0;
    }
}

static void note_miss(struct spin *spin)
{
    if (spin->credit >= MISS_COST) {
        spin->credit -= MISS_COST;
        return;
    }
    spin->credit = 0;
    if (spin->rest_length < LONGEST_REST) {
        spin->rest_length = spin->rest_length == 0 ? SHORTEST_REST : spin->rest_length * 2;
    }
    spin->rest_left = spin->rest_length;
}

bool spin_wait(struct spin *spin, bool (*has_news)(void *context), void *context)
{
    /* News that is there already says nothing about whether waiting pays. */
    if (has_news(context)) {
        return true;
    }
    if (spin->rest_left > 0) {
        spin->rest_left--;
        return false;
    }
    const int64_t end_ns = clock_now_ns() + SPIN_BUDGET_NS;
    /* The clock comes first: news found after losing the core for a while is no success. */
    while (clock_now_ns() < end_ns) {
        if (has_news(context)) {
            note_hit(spin);
            return true;
        }
        relax();
    }
    note_miss(spin);
    return false;
}
