/* Many calls at once through the C client, into the pipeline `counters` (id, value):
 *
 *     client_crowd --shm PATH | --grpc HOST:PORT  threads | epoll  FIRST_ID  CALLERS  ROUNDS
 * [PRODUCER]
 *
 * Each caller has one id, and in each round writes the round's number and reads it back. The
 * callers are threads on a shared handle, or chains of callbacks in an edge-triggered event loop.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "carpool.h"

enum {
    MAX_CALLERS = 4096,
    PATIENCE_MS = 60000,
};

static struct carpool_shared *shared;
static struct carpool_client *client;
static int64_t round_count;

static struct caller {
    pthread_t thread;
    int64_t id;
    int64_t round;
} callers[MAX_CALLERS];

static void require(bool condition, const char *what)
{
    if (!condition) {
        (void)fprintf(stderr, "client_crowd: %s\n", what);
        abort();
    }
}

static void check_row(const struct caller *caller, struct carpool_row row)
{
    struct carpool_value id;
    struct carpool_value value;
    require(carpool_row_find(row, "id", &id) && id.integer == caller->id, "another's row");
    require(carpool_row_find(row, "value", &value) && value.integer == caller->round,
            "a read missed the write before it");
}

static void *call_from_thread(void *context)
{
    struct caller *caller = context;
    struct carpool_reply reply = {0};
    for (caller->round = 1; caller->round <= round_count; caller->round++) {
        const struct carpool_field fields[] = {
            carpool_key(carpool_integer(caller->id)),
            carpool_named("value", carpool_integer(caller->round)),
        };
        require(carpool_shared_put(shared, "counters", fields, 2, &reply) == CARPOOL_OK, "put");
        require(carpool_shared_get(shared, "counters", fields[0].value, &reply) == CARPOOL_OK,
                "get");
        check_row(caller, reply.row);
    }
    carpool_reply_free(&reply);
    return NULL;
}

static void run_threads(const struct carpool_options *options, size_t count)
{
    shared = carpool_shared_open(options);
    require(shared != NULL, "cannot open");
    for (size_t i = 0; i < count; i++) {
        require(pthread_create(&callers[i].thread, NULL, call_from_thread, &callers[i]) == 0,
                "cannot start a thread");
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(callers[i].thread, NULL);
    }
    carpool_shared_close(shared);
}

static void submit(struct caller *caller, enum carpool_kind kind, carpool_callback *callback)
{
    const struct carpool_field fields[] = {
        carpool_key(carpool_integer(caller->id)),
        carpool_named("value", carpool_integer(caller->round)),
    };
    const struct carpool_item item = {.fields = fields,
                                      .field_count = kind == CARPOOL_QUERY ? 1 : 2};
    const struct carpool_request request = {
        .kind = kind, .pipeline = "counters", .items = &item, .item_count = 1};
    require(carpool_submit(client, &request, callback, caller) == CARPOOL_OK, "submit");
}

static struct carpool_rows rows_of(const struct carpool_answer *answer)
{
    struct carpool_results results = answer->results;
    struct carpool_result result;
    require(carpool_results_next(&results, &result) && result.outcome.status == CARPOOL_OK,
            "a call failed");
    return result.rows;
}

static carpool_callback on_read;

static void on_written(void *context, const struct carpool_answer *answer)
{
    rows_of(answer);
    submit(context, CARPOOL_QUERY, on_read);
}

static void start_round(struct caller *caller)
{
    if (++caller->round <= round_count) {
        submit(caller, CARPOOL_UPDATE, on_written);
    }
}

static void on_read(void *context, const struct carpool_answer *answer)
{
    struct carpool_rows rows = rows_of(answer);
    struct carpool_row row;
    require(carpool_rows_next(&rows, &row), "a read has no row");
    check_row(context, row);
    start_round(context);
}

static void run_event_loop(const struct carpool_options *options, size_t count)
{
    client = carpool_open(options);
    require(client != NULL, "cannot open");
    const int loop = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    require(epoll_ctl(loop, EPOLL_CTL_ADD, carpool_descriptor(client), &event) == 0, "epoll");
    for (size_t i = 0; i < count; i++) {
        start_round(&callers[i]);
    }
    while (carpool_pending(client) > 0) {
        require(epoll_wait(loop, &event, 1, PATIENCE_MS) == 1, "the descriptor fell silent");
        carpool_poll(client, 0);
    }
    close(loop);
    carpool_close(client);
}

int main(int argc, char **argv)
{
    require(argc == 7 || argc == 8, "wrong usage");
    const bool is_shm = strcmp(argv[1], "--shm") == 0;
    const struct carpool_options options = {
        .shm = is_shm ? argv[2] : NULL,
        .grpc = is_shm ? NULL : argv[2],
        .producer = argv[7],
    };
    const size_t count = strtoul(argv[5], NULL, 10);
    require(count <= MAX_CALLERS, "too many callers");
    round_count = strtoll(argv[6], NULL, 10);
    for (size_t i = 0; i < count; i++) {
        callers[i].id = strtoll(argv[4], NULL, 10) + (int64_t)i;
    }
    if (strcmp(argv[3], "threads") == 0) {
        run_threads(&options, count);
    } else {
        run_event_loop(&options, count);
    }
    return EXIT_SUCCESS;
}
