/* Makes the requests of a named workload, for one client. */
#pragma once

#include "client/carpool.h"

struct workload_shape {
    const char *name;
    uint64_t keys;        /* the table has rows 1 to this */
    uint32_t list_length; /* items in a request; above 1 only with integer keys and no producer */
    uint32_t pipelines;   /* `prices`, `prices-1` and so on, which take turns */
    uint32_t value_bytes; /* for the workloads that write a body */
};

struct maker;

/* Ends the program if there is no such workload. The maker lasts as long as the program. */
struct maker *workloads_open(const struct workload_shape *shape, uint64_t seed);

/* A load_plan's `next`, whose context is a maker. */
const struct carpool_request *workloads_next(void *context);
