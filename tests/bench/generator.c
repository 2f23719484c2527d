/* The loads that `carpool bench` cannot make. Like it, this keeps calls of the public client API in
 * flight, and prints one JSON report. Each client has a connection and a thread of its own. */
#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "proto/base/clock.h"
#include "tests/bench/paced.h"
#include "tests/bench/values.h"
#include "tests/bench/workloads.h"

struct crowd {
    struct carpool_options options;
    struct workload_shape shape;
    double seconds;
    uint32_t in_flight; /* calls of each client */
    uint32_t size;
    double rate; /* calls a second, of a lone client; 0: as many as are answered */
    pthread_barrier_t connected;
};

struct member {
    struct crowd *crowd;
    pthread_t thread;
    struct carpool_client *client;
    struct maker *maker;
    int64_t start_ns;
    struct load_report report;
};

static struct carpool_client *connected_client(const struct carpool_options *options)
{
    struct carpool_client *client = carpool_open(options);
    const struct carpool_request hello = {.kind = CARPOOL_DESCRIBE, .pipeline = "prices"};
    struct carpool_reply reply = {0};
    if (client == NULL || carpool_call(client, &hello, &reply) != CARPOOL_OK) {
        errx(1, "cannot reach the server");
    }
    carpool_reply_free(&reply);
    return client;
}

static void *member_run(void *context)
{
    struct member *member = context;
    struct crowd *crowd = member->crowd;
    const struct load_plan plan = {.in_flight = crowd->in_flight,
                                   .seconds = crowd->seconds,
                                   .next = workloads_next,
                                   .context = member->maker};
    member->client = connected_client(&crowd->options);
    pthread_barrier_wait(&crowd->connected);
    member->start_ns = clock_now_ns();
    if (crowd->rate > 0) {
        paced_run(member->client, &plan, crowd->rate, &member->report);
    } else if (!load_run(member->client, &plan, &member->report)) {
        errx(1, "out of memory");
    }
    return NULL;
}

static void report_add(struct load_report *total, const struct load_report *part)
{
    total->operations += part->operations;
    total->errors += part->errors;
    for (int status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        total->by_status[status] += part->by_status[status];
    }
    total->latency_ns.count += part->latency_ns.count;
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        total->latency_ns.buckets[bucket] += part->latency_ns.buckets[bucket];
    }
}

/* The time runs from the first member's start to the last one's end. */
static void print_total(const struct member *members, uint32_t count)
{
    static struct load_report total;
    int64_t first_ns = INT64_MAX;
    for (uint32_t i = 0; i < count; i++) {
        first_ns = members[i].start_ns < first_ns ? members[i].start_ns : first_ns;
    }
    for (uint32_t i = 0; i < count; i++) {
        const double late_seconds = (double)(members[i].start_ns - first_ns) / NS_PER_SECOND;
        total.seconds = fmax(total.seconds, late_seconds + members[i].report.seconds);
        report_add(&total, &members[i].report);
    }
    load_print_json(&total, stdout);
}

static void crowd_run(struct crowd *crowd)
{
    struct member *members = calloc(crowd->size, sizeof *members);
    if (members == NULL || pthread_barrier_init(&crowd->connected, NULL, crowd->size) != 0) {
        errx(1, "cannot gather the clients");
    }
    for (uint32_t i = 0; i < crowd->size; i++) {
        members[i].crowd = crowd;
        members[i].maker = workloads_open(&crowd->shape, (uint64_t)values_now_us() * (i + 1));
        if (pthread_create(&members[i].thread, NULL, member_run, &members[i]) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    for (uint32_t i = 0; i < crowd->size; i++) {
        pthread_join(members[i].thread, NULL);
    }
    print_total(members, crowd->size);
    for (uint32_t i = 0; i < crowd->size; i++) {
        carpool_close(members[i].client);
    }
    free(members);
}

int main(int argc, char **argv)
{
    if (argc != 12) {
        errx(2, "usage: shm|grpc ADDRESS WORKLOAD KEYS LIST_LENGTH PIPELINES VALUE_BYTES SECONDS "
                "IN_FLIGHT CLIENTS RATE");
    }
    const bool is_shm = strcmp(argv[1], "shm") == 0;
    struct crowd crowd = {
        .options = {.shm = is_shm ? argv[2] : NULL, .grpc = is_shm ? NULL : argv[2]},
        .shape = {.name = argv[3],
                  .keys = strtoull(argv[4], NULL, 10),
                  .list_length = strtoul(argv[5], NULL, 10),
                  .pipelines = strtoul(argv[6], NULL, 10),
                  .value_bytes = strtoul(argv[7], NULL, 10)},
        .seconds = strtod(argv[8], NULL),
        .in_flight = strtoul(argv[9], NULL, 10),
        .size = strtoul(argv[10], NULL, 10),
        .rate = strtod(argv[11], NULL),
    };
    if (crowd.in_flight < 1 || crowd.size < 1 || (crowd.rate > 0 && crowd.size > 1)) {
        errx(2, "use a call and a client or more, and a rate with one client only");
    }
    crowd_run(&crowd);
    return 0;
}
