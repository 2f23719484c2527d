#include "proto/base/measure.h"
#include "server/core/batch/tuning.h"
#include "tests/unit/suite.h"

START_TEST(batches_shrink_while_they_fail_and_then_grow_back)
{
    struct tuning tuning = tuning_new(1024);
    for (int i = 0; i < 20; i++) {
        tuning_note_whole_batch(&tuning, false);
    }
    ck_assert_uint_eq(tuning_most_items(&tuning), 1);
    for (int i = 0; i < 40; i++) {
        tuning_note_whole_batch(&tuning, true);
    }
    ck_assert_uint_eq(tuning_most_items(&tuning), 1024);
}

START_TEST(large_answers_make_small_batches)
{
    struct tuning tuning = tuning_new(1024);
    tuning_note_served(&tuning, 10, TUNING_BATCH_BYTES - 10, 0, 0);
    ck_assert_uint_eq(tuning_most_items(&tuning), 10);
    tuning_note_served(&tuning, 10, 100, 0, 0);
    ck_assert_uint_eq(tuning_most_items(&tuning), 1024);
}

START_TEST(impatience_ends_though_locks_keep_being_met)
{
    struct tuning tuning = tuning_new(1024);
    const int64_t usual_us = tuning_lock_wait_us(&tuning, 0);
    tuning_note_lock(&tuning, 0, usual_us);
    ck_assert_int_lt(tuning_lock_wait_us(&tuning, usual_us), usual_us);
    tuning_note_lock(&tuning, SECOND_US / 2, SECOND_US);
    ck_assert_int_eq(tuning_lock_wait_us(&tuning, SECOND_US), usual_us);
}

START_TEST(one_slow_lap_is_not_taken_for_the_pace)
{
    struct tuning tuning = tuning_new(10);
    const int64_t lap_ends_us[] = {0, SECOND_US, 10 * SECOND_US};
    for (size_t i = 0; i < sizeof lap_ends_us / sizeof *lap_ends_us; i++) {
        tuning_note_served(&tuning, 10, 0, 10, lap_ends_us[i]);
    }
    ck_assert(tuning_is_time_enough(&tuning, 2 * SECOND_US));
    ck_assert(!tuning_is_time_enough(&tuning, SECOND_US));
    tuning_note_served(&tuning, 10, 0, 0, 11 * SECOND_US);
    ck_assert(tuning_is_time_enough(&tuning, 1));
}

static const struct {
    int64_t borrowed;
    int64_t round_trip_us;
    bool is_batch_full;
    bool borrows;
} SLOTS[] = {
    {0, 30, false, false}, {5, 30, true, true}, {7, 2000, false, true}, {8, 2000, false, false}};

START_TEST(a_slot_is_borrowed_for_a_full_batch_or_a_far_database)
{
    ck_assert_int_eq(
        tuning_borrows_slot(SLOTS[_i].borrowed, SLOTS[_i].is_batch_full, SLOTS[_i].round_trip_us),
        SLOTS[_i].borrows);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("tuning");
    tcase_add_test(cases, batches_shrink_while_they_fail_and_then_grow_back);
    tcase_add_test(cases, large_answers_make_small_batches);
    tcase_add_test(cases, impatience_ends_though_locks_keep_being_met);
    tcase_add_test(cases, one_slow_lap_is_not_taken_for_the_pace);
    tcase_add_loop_test(cases, a_slot_is_borrowed_for_a_full_batch_or_a_far_database, 0,
                        sizeof SLOTS / sizeof *SLOTS);
    Suite *suite = suite_create("tuning");
    suite_add_tcase(suite, cases);
    return suite;
}
