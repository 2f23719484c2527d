/* The cache's memory: what it keeps, what it drops and how much it takes. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/core/cache/store.h"
#include "tests/unit/suite.h"

enum {
    MAX_SIZE_BYTES = 1 << 20,
    USUAL_BYTES = 100,
    NEVER_US = INT32_MAX,
};

static struct store store;
static char filler[MAX_SIZE_BYTES];

static void set_up(void)
{
    for (size_t i = 0; i < sizeof filler; i++) {
        filler[i] = (char)(i * 7 + i / 251);
    }
    store_init(&store, MAX_SIZE_BYTES, 1);
}

static void tear_down(void)
{
    store_clear(&store);
    ck_assert_uint_eq(store_resident_bytes(&store), 0);
}

static struct store_key key_of(const uint64_t *number)
{
    const uint64_t mixed = (*number + 1) * 0xd6e8feb86659fd93U;
    return (struct store_key){mixed ^ mixed >> 29, {(const char *)number, sizeof *number}};
}

static struct carpool_text value_of(uint64_t number, size_t size)
{
    return (struct carpool_text){filler + number % 251, size};
}

/* As a pipeline does: fills on a miss. True for a hit. */
static bool read_through(uint64_t number, size_t size)
{
    const struct carpool_text found = store_get(&store, key_of(&number), 0);
    if (found.size == 0) {
        store_put(&store, key_of(&number), value_of(number, size), 0, NEVER_US);
    } else if (!text_equal(found, value_of(number, found.size))) {
        ck_abort_msg("key %ju has another's value", (uintmax_t)number);
    }
    return found.size > 0;
}

static size_t read_range(uint64_t first, uint64_t count)
{
    size_t hits = 0;
    for (uint64_t number = first; number < first + count; number++) {
        hits += read_through(number, USUAL_BYTES);
    }
    return hits;
}

START_TEST(a_scan_of_cold_keys_leaves_the_hot_ones)
{
    read_range(0, 3000);
    ck_assert_uint_eq(read_range(0, 3000), 3000);
    read_range(1000000, 100000);
    ck_assert_uint_eq(read_range(0, 3000), 3000);
}

START_TEST(a_new_hot_set_replaces_the_old)
{
    for (int round = 0; round < 4; round++) {
        read_range(0, 5000);
    }
    for (int round = 0; round < 6; round++) {
        read_range(1000000, 5000);
    }
    ck_assert_uint_gt(read_range(1000000, 5000), 4500);
}

START_TEST(a_key_that_keeps_changing_pushes_nothing_out)
{
    read_range(0, 1000);
    for (uint64_t number = 5000, round = 0; round < 100000; round++) {
        store_remove(&store, key_of(&number).hash);
        read_through(number, USUAL_BYTES);
    }
    ck_assert_uint_eq(read_range(0, 1000), 1000);
}

START_TEST(no_mix_of_sizes_takes_more_than_the_limit)
{
    unsigned short random[3] = {_i};
    size_t most_bytes = 0;
    for (int step = 0; step < 30000; step++) {
        const uint64_t number = (uint64_t)nrand48(random) % (1U << (step / 1000 % 16 + 1));
        const size_t limit = (size_t)1 << (nrand48(random) % 3 * _i + 2);
        if (nrand48(random) % 5 == 0) {
            store_remove(&store, key_of(&number).hash);
            ck_assert(!read_through(number, 1));
        } else {
            read_through(number, 1 + (size_t)nrand48(random) % limit);
        }
        const size_t bytes = store_resident_bytes(&store);
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    ck_assert_uint_le(most_bytes, MAX_SIZE_BYTES);
    ck_assert_uint_gt(most_bytes, MAX_SIZE_BYTES / 2);
}

START_TEST(an_entry_ends_at_its_time_and_is_not_replaced_before)
{
    const uint64_t number = 1;
    store_put(&store, key_of(&number), text_of("first"), 0, 10);
    store_put(&store, key_of(&number), text_of("second"), 5, 20);
    ck_assert(text_is(store_get(&store, key_of(&number), 9), "first"));
    ck_assert_uint_eq(store_get(&store, key_of(&number), 10).size, 0);
    ck_assert_uint_eq(store.dropped, 1);
}

START_TEST(keys_that_keep_changing_take_little_memory)
{
    enum {
        STEADY_KEYS = 50
    };
    read_range(0, STEADY_KEYS);
    for (uint64_t change = 0; change < MAX_SIZE_BYTES / 10; change++) {
        const uint64_t number = STEADY_KEYS + change % 10;
        store_remove(&store, key_of(&number).hash);
        read_through(number, USUAL_BYTES);
        if (store_resident_bytes(&store) > MAX_SIZE_BYTES / 8) {
            ck_abort_msg("%zu bytes after %ju changes", store_resident_bytes(&store),
                         (uintmax_t)change);
        }
    }
    ck_assert_uint_eq(read_range(0, STEADY_KEYS + 10), STEADY_KEYS + 10);
}

START_TEST(a_key_with_the_same_hash_is_a_miss)
{
    store_put(&store, (struct store_key){7, text_of("one")}, text_of("value"), 0, NEVER_US);
    ck_assert_uint_eq(store_get(&store, (struct store_key){7, text_of("two")}, 0).size, 0);
}

START_TEST(an_entry_over_an_eighth_of_the_store_is_not_kept)
{
    for (int round = 0; round < 2; round++) {
        ck_assert(!read_through(1, MAX_SIZE_BYTES / 8));
        ck_assert(read_through(2, MAX_SIZE_BYTES / 9) == (round == 1));
    }
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("store");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_scan_of_cold_keys_leaves_the_hot_ones);
    tcase_add_test(cases, a_new_hot_set_replaces_the_old);
    tcase_add_test(cases, a_key_that_keeps_changing_pushes_nothing_out);
    tcase_add_test(cases, keys_that_keep_changing_take_little_memory);
    tcase_add_loop_test(cases, no_mix_of_sizes_takes_more_than_the_limit, 3, 8);
    tcase_add_test(cases, an_entry_ends_at_its_time_and_is_not_replaced_before);
    tcase_add_test(cases, a_key_with_the_same_hash_is_a_miss);
    tcase_add_test(cases, an_entry_over_an_eighth_of_the_store_is_not_kept);
    Suite *suite = suite_create("store");
    suite_add_tcase(suite, cases);
    return suite;
}
