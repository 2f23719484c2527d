#include "client/cli/bench/histogram.h"

/* A value keeps its leading one and the HISTOGRAM_PRECISION_BITS after it; the number of bits
 * dropped picks the group of buckets. */
void histogram_add(struct latency_histogram *histogram, uint64_t value)
{
    const int width = 64 - __builtin_clzll(value | 1 << HISTOGRAM_PRECISION_BITS);
    const unsigned dropped = (unsigned)width - HISTOGRAM_PRECISION_BITS - 1;
    histogram->buckets[(dropped << HISTOGRAM_PRECISION_BITS) + (value >> dropped)]++;
    histogram->count++;
}

static double middle_of(unsigned bucket)
{
    const unsigned group = bucket >> HISTOGRAM_PRECISION_BITS;
    const unsigned dropped = group == 0 ? 0 : group - 1;
    const uint64_t lowest = (uint64_t)(bucket - (dropped << HISTOGRAM_PRECISION_BITS)) << dropped;
    return (double)lowest + (double)((UINT64_C(1) << dropped) - 1) / 2;
}

double histogram_quantile(const struct latency_histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen >= share * (double)histogram->count) {
            return middle_of(bucket);
        }
    }
    return 0;
}
