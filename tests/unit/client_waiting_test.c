/* The client in an event loop, and shared between threads. */
#include <poll.h>
#include <pthread.h>

#include "tests/unit/client_rig.h"

/* ---- The descriptor ---- */

static bool is_readable(int timeout_ms)
{
    struct pollfd watched = {.fd = carpool_descriptor(client), .events = POLLIN};
    return poll(&watched, 1, timeout_ms) == 1;
}

static void run_event_loop(void)
{
    while (carpool_pending(client) > 0) {
        ck_assert(is_readable(10000));
        carpool_poll(client, 0);
    }
}

START_TEST(the_descriptor_is_readable_only_when_there_is_work)
{
    fake.clock_ns = 0;
    ck_assert(!is_readable(0));
    submit(CARPOOL_QUERY, 1, 0);
    ck_assert(is_readable(0));
    carpool_poll(client, 0);
    ck_assert(!is_readable(0));
    fake_answer(0);
    run_event_loop();
    ck_assert(!is_readable(0));
}

START_TEST(the_descriptor_covers_deadlines_reconnects_and_floods)
{
    fake.clock_ns = 0;
    submit(CARPOOL_QUERY, 1, 20);
    run_event_loop();
    ASSERT_STATUS(1, CARPOOL_TIMEOUT);

    const int descriptor = carpool_descriptor(client);
    fake_enter(TRANSPORT_BROKEN);
    fake.echoes = true;
    for (int key = 0; key < MAX_KEY; key++) {
        submit(CARPOOL_QUERY, key, 0);
    }
    run_event_loop();
    ASSERT_STATUS(MAX_KEY - 1, CARPOOL_OK);
    ck_assert_uint_eq(fake.open_count, 2);
    ck_assert_int_eq(carpool_descriptor(client), descriptor);
}

/* ---- The shared handle ---- */

static struct carpool_shared *shared;

/* Returns NULL if an answer was not its own. */
static void *call_many_times(void *context)
{
    const int64_t first_key = *(const int64_t *)context;
    struct carpool_reply reply = {0};
    bool are_own = true;
    for (int64_t key = first_key; key < first_key + 300; key++) {
        are_own &= carpool_shared_get(shared, "p", carpool_integer(key), &reply) == CARPOOL_OK &&
                   key_in(reply.row) == key;
        const struct carpool_request too_long = {.item_count = CARPOOL_MAX_ITEMS + 1};
        are_own &= carpool_shared_call(shared, &too_long, &reply) == CARPOOL_TOO_LARGE;
    }
    carpool_reply_free(&reply);
    return are_own ? context : NULL;
}

START_TEST(threads_that_share_a_handle_each_get_their_own_answers)
{
    fake.clock_ns = 0;
    fake.echoes = true;
    fake.owns_allocator = false;
    shared = carpool_shared_open(&(struct carpool_options){.shm = "/the/socket"});
    pthread_t threads[16];
    int64_t first_keys[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        first_keys[i] = (int64_t)i * 1000;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, call_many_times, &first_keys[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
    carpool_shared_close(shared);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("client_waiting");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, the_descriptor_is_readable_only_when_there_is_work);
    tcase_add_test(cases, the_descriptor_covers_deadlines_reconnects_and_floods);
    tcase_add_test(cases, threads_that_share_a_handle_each_get_their_own_answers);
    Suite *suite = suite_create("client_waiting");
    suite_add_tcase(suite, cases);
    return suite;
}
