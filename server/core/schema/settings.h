/* How one pipeline queues and batches. Core borrows this for as long as it runs. */
#pragma once

#include "proto/carpool_types.h"

struct names {
    char **names;
    size_t count;
};

enum when_full {
    WHEN_FULL_WAIT,
    WHEN_FULL_FAIL,
};

struct partition_delay {
    char *partition; /* the value; for several `partition_by` fields, their values joined by "/" */
    int64_t delay_us;
};

struct pipeline_settings {
    char *name;
    uint32_t batch_size;
    uint32_t max_concurrency;
    bool borrows_slots; /* beyond `max_concurrency`; if the user set neither of these two */
    uint32_t capacity;
    enum when_full when_full;
    int64_t timeout_us;
    bool deduplicate;
    struct names partition_by;
    uint32_t partitions; /* 0: one for each value */
    int64_t max_delay_us;
    struct partition_delay *partition_delays;
    size_t partition_delay_count;
};
