/* A closed loop of load: keeps a number of calls in flight for a time, and measures them. */
#pragma once

#include <stdio.h>

#include "client/carpool.h"
#include "client/cli/bench/histogram.h"

struct load_plan {
    uint32_t in_flight; /* at most the client's max_calls */
    double seconds;
    /* The next request. It and all that it points to must last until the next call of `next`.
     * NULL ends the run early. */
    const struct carpool_request *(*next)(void *context);
    void *context;
};

/* An operation is one item; latency is a call's. */
struct load_report {
    double seconds; /* from the first call to the last answer */
    uint64_t operations;
    uint64_t errors; /* operations that neither succeeded nor were a read's miss */
    uint64_t by_status[CARPOOL_STATUS_COUNT];
    char first_error[256];
    struct latency_histogram latency_ns;
};

/* False if memory ran out. */
[[nodiscard]] bool load_run(struct carpool_client *client, const struct load_plan *plan,
                            struct load_report *report);

/* One line: ops_per_second (errors left out), p50_us, p99_us, p999_us, errors, operations, seconds
 * and statuses. */
void load_print_json(const struct load_report *report, FILE *out);

void load_print_text(const struct load_report *report, FILE *out);

/* A uniform draw from 1 to `count`. `state` is the seed, and may start at any value. */
uint64_t load_draw(uint64_t *state, uint64_t count);
