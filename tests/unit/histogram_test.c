#include "client/cli/bench/histogram.h"
#include "proto/base/text.h"
#include "tests/unit/suite.h"

static const uint64_t values[] = {0, 1, 127, 128, 255, 256, 257, 650, 74000, 1 << 30, UINT64_MAX};

START_TEST(a_value_comes_back_within_half_a_bucket)
{
    struct latency_histogram histogram = {0};
    histogram_add(&histogram, values[_i]);
    const double value = (double)values[_i];
    ck_assert_double_eq_tol(histogram_quantile(&histogram, 0.5), value, value / 256 + 0.01);
}

START_TEST(quantiles_split_the_values_by_rank)
{
    struct latency_histogram histogram = {0};
    ck_assert(histogram_quantile(&histogram, 0.5) == 0);
    for (uint64_t value = 1; value <= 100; value++) {
        histogram_add(&histogram, value);
    }
    ck_assert(histogram_quantile(&histogram, 0.5) == 50);
    ck_assert(histogram_quantile(&histogram, 0.99) == 99);
    ck_assert(histogram_quantile(&histogram, 0.999) == 100);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("histogram");
    tcase_add_loop_test(cases, a_value_comes_back_within_half_a_bucket, 0, COUNT_OF(values));
    tcase_add_test(cases, quantiles_split_the_values_by_rank);
    Suite *suite = suite_create("histogram");
    suite_add_tcase(suite, cases);
    return suite;
}
