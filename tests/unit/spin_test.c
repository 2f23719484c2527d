#include "shm/spin.h"
#include "tests/unit/suite.h"

/* News arrives on the look numbered `arrives_at`, or never if that is 0. */
struct peer {
    int arrives_at;
    int looks;
};

static bool has_news(void *context)
{
    struct peer *peer = context;
    return ++peer->looks == peer->arrives_at;
}

/* How many of `waits` went on looking after the first look. */
static int count_spins(struct spin *spin, int waits, int arrives_at)
{
    int spins = 0;
    for (int i = 0; i < waits; i++) {
        struct peer peer = {.arrives_at = arrives_at};
        const bool found = spin_wait(spin, has_news, &peer);
        if (found != (peer.looks == arrives_at)) {
            ck_abort_msg("wait %d misreported its news", i);
        }
        spins += peer.looks > 1;
    }
    return spins;
}

START_TEST(fruitless_spins_become_rare_and_resume_once_they_pay)
{
    struct spin spin = {0};
    ck_assert_int_gt(count_spins(&spin, 10000, 2), 9000);
    ck_assert_int_lt(count_spins(&spin, 10000, 0), 30);
    ck_assert_int_gt(count_spins(&spin, 10000, 2), 5000);
}

START_TEST(news_that_is_there_already_is_found_while_resting_and_earns_nothing)
{
    struct spin spin = {0};
    count_spins(&spin, 5000, 0);
    ck_assert_int_eq(count_spins(&spin, 5000, 1), 0);
    ck_assert_int_le(count_spins(&spin, 100, 0), 1);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("spin");
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, fruitless_spins_become_rare_and_resume_once_they_pay);
    tcase_add_test(cases, news_that_is_there_already_is_found_while_resting_and_earns_nothing);
    Suite *suite = suite_create("spin");
    suite_add_tcase(suite, cases);
    return suite;
}
