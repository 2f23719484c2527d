/* Counts values in buckets that widen with the value, each at most 1/128 of it. Starts zeroed. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS,
};

struct latency_histogram {
    uint64_t count;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct latency_histogram *histogram, uint64_t value);

/* The value that `share` of those added do not exceed, such as 0.99. 0 if there are none. */
double histogram_quantile(const struct latency_histogram *histogram, double share);
