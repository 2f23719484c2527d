/* The client takes calls, within its limits, and hands each its own answer. */
#include <errno.h>

#include "proto/base/text.h"
#include "tests/unit/client_rig.h"

/* ---- Submitting and answering ---- */

START_TEST(calls_leave_in_one_flush_and_find_their_answers_in_any_order)
{
    for (int key = 1; key <= 3; key++) {
        submit(CARPOOL_QUERY, key, 0);
    }
    ck_assert_uint_eq(fake.open_count, 0);
    ck_assert_uint_eq(carpool_poll(client, 0), 0);
    ck_assert_str_eq(keys_seen(), "1 2 3");
    ck_assert_uint_eq(fake.flush_count, 1);
    fake_answer(2);
    fake_answer(0);
    fake_answer(0);
    ck_assert_uint_eq(carpool_poll(client, -1), 2);
    ASSERT_STATUS(2, UNANSWERED);
    ck_assert_uint_eq(carpool_pending(client), 1);
}

START_TEST(a_request_is_copied_whole)
{
    char note[] = "before";
    const struct carpool_value version = carpool_integer(3);
    const struct carpool_field field = carpool_named("note", carpool_string(note));
    const struct carpool_item item = {.fields = &field,
                                      .field_count = 1,
                                      .op = CARPOOL_MERGE,
                                      .return_row = true,
                                      .expected_version = &version};
    const struct carpool_request request = {.kind = CARPOOL_UPDATE,
                                            .pipeline = "notes",
                                            .items = &item,
                                            .item_count = 1,
                                            .traceparent = "00-trace"};
    reopen((struct carpool_options){.timeout_ms = 700});
    ck_assert_int_eq(carpool_submit(client, &request, NULL, NULL), CARPOOL_OK);
    note[0] = 'X';
    run_ms(0);

    struct request sent = fake_request(0);
    struct request_item sent_item;
    struct carpool_value value;
    ck_assert(text_is(sent.pipeline, "notes") && text_is(sent.traceparent, "00-trace"));
    ck_assert_uint_eq(sent.timeout_ms, 700);
    ck_assert(request_next_item(&sent.items, &sent_item));
    ck_assert(sent_item.op == CARPOOL_MERGE && sent_item.return_row);
    ck_assert(sent_item.has_expected && sent_item.expected.integer == 3);
    ck_assert(carpool_row_find(sent_item.row, "note", &value) && text_is(value.text, "before"));
}

static void submit_another(void *context, const struct carpool_answer *answer)
{
    (void)answer;
    struct carpool_reply reply = {0};
    ck_assert_uint_eq(carpool_poll(client, -1), 0);
    ck_assert_int_eq(carpool_get(client, "p", carpool_integer(1), &reply), CARPOOL_INVALID);
    *(enum carpool_status *)context = try_submit(CARPOOL_QUERY, 2, 0);
}

START_TEST(a_callback_may_submit_even_at_the_limit_but_not_block)
{
    reopen((struct carpool_options){.max_calls = 1});
    enum carpool_status status = CARPOOL_INTERNAL;
    carpool_submit(client, &(struct carpool_request){0}, submit_another, &status);
    run_ms(0);
    fake_answer(0);
    run_ms(0);
    ck_assert_int_eq(status, CARPOOL_OK);
    ck_assert_str_eq(keys_seen(), "0 2");
}

START_TEST(closing_answers_every_call_and_takes_no_more)
{
    fake.room = 2;
    submit(CARPOOL_UPDATE, 3, 0);
    submit(CARPOOL_QUERY, 4, 0);
    submit(CARPOOL_UPDATE, 5, 0);
    run_ms(0);
    enum carpool_status status = CARPOOL_OK;
    carpool_submit(client, &(struct carpool_request){0}, submit_another, &status);
    reopen((struct carpool_options){0});
    ASSERT_STATUS(3, CARPOOL_UNKNOWN);
    ASSERT_STATUS(4, CARPOOL_UNAVAILABLE);
    ASSERT_STATUS(5, CARPOOL_UNAVAILABLE);
    ck_assert_int_eq(status, CARPOOL_UNAVAILABLE);
}

START_TEST(a_steady_load_neither_allocates_nor_reads_the_clock_for_each_call)
{
    fake.echoes = true;
    size_t answered = 0;
    for (int round = 0; round < 2; round++) {
        fake.allocation_count = fake.clock_count = answered = 0;
        for (int i = 0; i < 3000; i++) {
            carpool_submit(client, &(struct carpool_request){.timeout_ms = 1000}, NULL, NULL);
        }
        while (carpool_pending(client) > 0) {
            answered += carpool_poll(client, -1);
        }
    }
    ck_assert_uint_eq(fake.allocation_count, 0);
    ck_assert_uint_eq(answered, 3000);
    ck_assert_uint_lt(fake.clock_count, 20);
}

/* ---- Limits ---- */

static const struct carpool_options small_clients[] = {{.max_calls = 2}, {.max_bytes = 90}};

START_TEST(a_full_client_refuses_until_an_answer_makes_room)
{
    reopen(small_clients[_i]);
    submit(CARPOOL_QUERY, 1, 0);
    submit(CARPOOL_QUERY, 2, 0);
    ck_assert_int_eq(try_submit(CARPOOL_QUERY, 3, 0), CARPOOL_OVERLOADED);
    run_ms(0);
    fake_answer(0);
    run_ms(0);
    ASSERT_STATUS(3, UNANSWERED);
    submit(CARPOOL_QUERY, 3, 0);
}

static const struct {
    size_t item_count;
    size_t value_bytes;
    enum carpool_type type;
    enum carpool_kind kind;
    enum carpool_status status;
} requests[] = {
    {CARPOOL_MAX_ITEMS, 1, CARPOOL_TEXT, CARPOOL_QUERY, CARPOOL_OK},
    {CARPOOL_MAX_ITEMS + 1, 1, CARPOOL_TEXT, CARPOOL_QUERY, CARPOOL_TOO_LARGE},
    {1, CARPOOL_MAX_REQUEST_BYTES - 100, CARPOOL_TEXT, CARPOOL_UPDATE, CARPOOL_OK},
    {1, CARPOOL_MAX_REQUEST_BYTES, CARPOOL_TEXT, CARPOOL_UPDATE, CARPOOL_TOO_LARGE},
    {CARPOOL_MAX_ITEMS, 1 << 20, CARPOOL_BYTES, CARPOOL_UPDATE, CARPOOL_TOO_LARGE},
    {1, SIZE_MAX, CARPOOL_BYTES, CARPOOL_UPDATE, CARPOOL_TOO_LARGE},
    {1, 1, CARPOOL_TYPE_COUNT, CARPOOL_QUERY, CARPOOL_INVALID},
    {1, 1, CARPOOL_TEXT, CARPOOL_KIND_COUNT, CARPOOL_INVALID},
};

START_TEST(a_lone_request_is_held_only_to_the_limits_of_every_door)
{
    static char bytes[CARPOOL_MAX_REQUEST_BYTES];
    static struct carpool_item items[CARPOOL_MAX_ITEMS + 1];
    const struct carpool_field field =
        carpool_key(carpool_sized(requests[_i].type, bytes, requests[_i].value_bytes));
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        items[i] = (struct carpool_item){.fields = &field, .field_count = 1};
    }
    const struct carpool_request request = {
        .kind = requests[_i].kind, .items = items, .item_count = requests[_i].item_count};
    reopen((struct carpool_options){.max_bytes = 100});
    ck_assert_int_eq(carpool_submit(client, &request, NULL, NULL), requests[_i].status);
    ck_assert_uint_eq(carpool_pending(client), requests[_i].status == CARPOOL_OK);
}

START_TEST(a_full_transport_delays_calls_and_keeps_their_order)
{
    fake.room = 1;
    for (int key = 1; key <= 3; key++) {
        submit(CARPOOL_UPDATE, key, 0);
    }
    run_ms(5);
    ck_assert_str_eq(keys_seen(), "1");
    submit(CARPOOL_UPDATE, 4, 0);
    fake.room = SIZE_MAX;
    run_ms(0);
    ck_assert_str_eq(keys_seen(), "1 2 3 4");
}

START_TEST(opening_checks_the_addresses)
{
    ck_assert_ptr_null(carpool_open(&(struct carpool_options){.shm = "a", .grpc = "b"}));
    ck_assert_int_eq(errno, EINVAL);
    ck_assert_ptr_null(carpool_open(&(struct carpool_options){.grpc = "b"}));
    ck_assert_int_eq(errno, EPROTONOSUPPORT);
}

static const struct {
    struct carpool_options options;
    const char *problem;
} wrong_options[] = {
    {{.grpc = "b", .cert_file = "c"}, "a client's certificate and its key go together"},
    {{.shm = "a", .producer = ""}, "a producer's name is 1 to 200 bytes"},
};

START_TEST(wrong_options_open_nothing_and_are_explained)
{
    ck_assert_ptr_null(carpool_open(&wrong_options[_i].options));
    ck_assert_int_eq(errno, EINVAL);
    ck_assert_str_eq(carpool_options_problem(&wrong_options[_i].options),
                     wrong_options[_i].problem);
}

/* Fails the first allocation, then the second, until a run has none fail. */
START_TEST(a_failed_allocation_is_an_error_and_the_next_call_works)
{
    fake.echoes = true;
    fake.clock_ns = 0;
    long failing = 0;
    for (bool has_failed = true; has_failed; failing++) {
        fake.allocations_left = failing;
        reopen((struct carpool_options){0});
        if (client == NULL) {
            ck_assert_int_eq(errno, ENOMEM);
            continue;
        }
        struct carpool_reply reply = {0};
        const struct carpool_field key = carpool_key(carpool_integer(7));
        const enum carpool_status status = carpool_put(client, "p", &key, 1, &reply);
        has_failed = fake.allocations_left < 0;
        fake.allocations_left = -1;
        ck_assert(status == CARPOOL_OK ? key_in(reply.row) == 7 : reply.outcome.message.size > 0);
        ck_assert(has_failed || status == CARPOOL_OK);
        ck_assert_int_eq(carpool_get(client, "p", carpool_integer(8), &reply), CARPOOL_OK);
        ck_assert_int_eq(key_in(reply.row), 8);
        carpool_reply_free(&reply);
    }
    ck_assert_int_gt(failing, 6);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("client_calls");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, calls_leave_in_one_flush_and_find_their_answers_in_any_order);
    tcase_add_test(cases, a_request_is_copied_whole);
    tcase_add_test(cases, a_callback_may_submit_even_at_the_limit_but_not_block);
    tcase_add_test(cases, closing_answers_every_call_and_takes_no_more);
    tcase_add_test(cases, a_steady_load_neither_allocates_nor_reads_the_clock_for_each_call);
    tcase_add_loop_test(cases, a_full_client_refuses_until_an_answer_makes_room, 0,
                        COUNT_OF(small_clients));
    tcase_add_loop_test(cases, a_lone_request_is_held_only_to_the_limits_of_every_door, 0,
                        COUNT_OF(requests));
    tcase_add_test(cases, a_full_transport_delays_calls_and_keeps_their_order);
    tcase_add_test(cases, opening_checks_the_addresses);
    tcase_add_loop_test(cases, wrong_options_open_nothing_and_are_explained, 0,
                        COUNT_OF(wrong_options));
    tcase_add_test(cases, a_failed_allocation_is_an_error_and_the_next_call_works);
    Suite *suite = suite_create("client_calls");
    suite_add_tcase(suite, cases);
    return suite;
}
