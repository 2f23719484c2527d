/* The client in producer mode: how it numbers writes, and when it resends them. */
#include "client/c/calls/numbering.h"
#include "proto/base/text.h"
#include "tests/unit/client_rig.h"

static int64_t sequence_in(size_t index)
{
    struct request request = fake_request(index);
    struct request_item item;
    ck_assert(request_next_item(&request.items, &item) && item.has_sequence);
    ck_assert(text_is(request.producer, "me"));
    return item.sequence;
}

static size_t last_request(void)
{
    return fake.request_count - 1;
}

/* Request 0 reserves numbers from 100, and request 1 is the write of key 1. */
static void start_producer(struct carpool_options options)
{
    options.producer = "me";
    reopen(options);
    submit(CARPOOL_UPDATE, 1, 0);
    run_ms(0);
    ck_assert_int_eq(fake_request(0).kind, CARPOOL_RESERVE_SEQUENCES);
    fake_answer_item(0, CARPOOL_OK, 100);
    ck_assert_uint_eq(carpool_poll(client, 0), 0);
    ck_assert_int_eq(sequence_in(1), 100);
}

static enum carpool_status try_submit_message(int key, const char *id)
{
    const struct carpool_field field = carpool_key(carpool_integer(key));
    const struct carpool_item item = {.fields = &field, .field_count = 1, .message_id = id};
    const struct carpool_request request = {
        .kind = CARPOOL_UPDATE, .pipeline = "p", .items = &item, .item_count = 1};
    outcomes[key].status = UNANSWERED;
    return carpool_submit(client, &request, note_outcome, &outcomes[key]);
}

static void submit_message(int key, const char *id)
{
    ck_assert_int_eq(try_submit_message(key, id), CARPOOL_OK);
    run_ms(0);
}

START_TEST(the_clients_own_reservation_takes_none_of_the_callers_room)
{
    start_producer((struct carpool_options){.max_calls = 1, .max_bytes = 1});
    ck_assert_uint_eq(carpool_pending(client), 1);
}

START_TEST(writes_that_wait_for_numbers_let_reads_pass_and_fail_with_the_reservation)
{
    reopen((struct carpool_options){.producer = "me"});
    submit(CARPOOL_UPDATE, 1, 0);
    submit(CARPOOL_UPDATE, 2, 50);
    submit(CARPOOL_QUERY, 3, 0);
    run_ms(60);
    ck_assert_int_eq(fake_key(0), 3);
    ASSERT_STATUS(2, CARPOOL_TIMEOUT);
    fake_answer_item(1, _i ? CARPOOL_UNKNOWN : CARPOOL_DENIED, 0);
    run_ms(10);
    ASSERT_STATUS(1, _i ? CARPOOL_UNAVAILABLE : CARPOOL_DENIED);
    ck_assert_uint_eq(fake.request_count, 2);
}

START_TEST(a_break_resends_writes_in_order_under_their_first_numbers)
{
    start_producer((struct carpool_options){0});
    submit(CARPOOL_UPDATE, 2, 0);
    run_ms(0);
    fake_enter(TRANSPORT_BROKEN);
    submit(CARPOOL_UPDATE, 3, 0);
    run_ms(20);
    ck_assert_uint_eq(fake.request_count, 6);
    for (int key = 1; key <= 3; key++) {
        ck_assert_int_eq(fake_key(2 + key), key);
        ck_assert_int_eq(sequence_in(2 + key), 99 + key);
    }
}

static const struct {
    enum carpool_status said;
    bool of_whole_call;
    enum carpool_status reported;
} after_a_break[] = {
    {CARPOOL_OVERLOADED, true, CARPOOL_UNKNOWN},   {CARPOOL_DENIED, true, CARPOOL_UNKNOWN},
    {CARPOOL_NOT_FOUND, true, CARPOOL_UNKNOWN},    {CARPOOL_TIMEOUT, false, CARPOOL_UNKNOWN},
    {CARPOOL_UNAVAILABLE, false, CARPOOL_UNKNOWN}, {CARPOOL_OVERLOADED, false, CARPOOL_UNKNOWN},
    {CARPOOL_DUPLICATE, false, CARPOOL_DUPLICATE}, {CARPOOL_CONFLICT, false, CARPOOL_UNKNOWN},
    {CARPOOL_INVALID, false, CARPOOL_UNKNOWN},
};

START_TEST(a_resent_write_is_never_certainly_not_applied)
{
    start_producer((struct carpool_options){0});
    fake_enter(TRANSPORT_BROKEN);
    run_ms(20);
    if (after_a_break[_i].of_whole_call) {
        fake_fail(2, after_a_break[_i].said);
    } else {
        fake_answer_item(2, after_a_break[_i].said, 0);
    }
    run_ms(0);
    ASSERT_STATUS(1, after_a_break[_i].reported);
}

START_TEST(with_no_server_to_resend_to_only_a_sent_write_is_unknown)
{
    start_producer((struct carpool_options){.reconnect_ms = 50});
    fake.opens_as = TRANSPORT_BROKEN;
    fake_enter(TRANSPORT_BROKEN);
    submit(CARPOOL_UPDATE, 2, 0);
    run_ms(300);
    ASSERT_STATUS(1, CARPOOL_UNKNOWN);
    ASSERT_STATUS(2, CARPOOL_UNAVAILABLE);
}

START_TEST(an_unknown_write_is_not_resent_on_top_of_a_later_one)
{
    start_producer((struct carpool_options){0});
    submit(CARPOOL_UPDATE, 2, 0);
    run_ms(0);
    fake_answer_item(1, CARPOOL_UNKNOWN, 0);
    for (int sends = 1; sends <= 4; sends++) {
        ck_assert_int_eq(sequence_in(last_request()), 101);
        ASSERT_STATUS(2, UNANSWERED);
        fake_answer_item(last_request(), CARPOOL_UNKNOWN, 0);
        run_ms(0);
        ASSERT_STATUS(1, CARPOOL_UNKNOWN);
    }
    ASSERT_STATUS(2, CARPOOL_UNKNOWN);
}

START_TEST(a_message_id_keeps_its_number_while_it_is_in_the_window)
{
    static const struct {
        const char *id;
        int64_t sequence;
    } sends[] = {{"a", 101}, {"b", 102}, {"a", 101}, {"c", 103}, {"b", 102}, {"a", 104}};
    start_producer((struct carpool_options){.message_window = 2});
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        submit_message(2 + (int)i, sends[i].id);
        ck_assert_int_eq(sequence_in(last_request()), sends[i].sequence);
        fake_fail(last_request(), CARPOOL_OVERLOADED);
    }
    run_ms(0);
    ASSERT_STATUS(2, CARPOOL_OVERLOADED);
    ASSERT_STATUS(4, CARPOOL_OVERLOADED);
}

static const struct {
    enum carpool_status first;
    enum carpool_status reported;
} repeats[] = {
    {CARPOOL_STALE, CARPOOL_UNKNOWN},
    {CARPOOL_INTERNAL, CARPOOL_UNKNOWN},
    {CARPOOL_INVALID, CARPOOL_INVALID},
    {CARPOOL_TIMEOUT, CARPOOL_INVALID},
};

START_TEST(a_refused_repeat_of_a_message_is_unknown_unless_its_first_send_failed)
{
    start_producer((struct carpool_options){0});
    submit_message(2, "a");
    fake_answer_item(last_request(), repeats[_i].first, 0);
    run_ms(0);
    submit_message(3, "a");
    fake_answer_item(last_request(), CARPOOL_INVALID, 0);
    run_ms(0);
    ASSERT_STATUS(3, repeats[_i].reported);
}

START_TEST(a_message_stays_in_doubt_if_only_one_of_two_sends_failed)
{
    start_producer((struct carpool_options){0});
    submit_message(2, "a");
    submit_message(3, "a");
    fake_answer_item(2, CARPOOL_INVALID, 0);
    fake_answer(3);
    run_ms(0);
    submit_message(4, "a");
    fake_answer_item(4, CARPOOL_INVALID, 0);
    run_ms(0);
    ASSERT_STATUS(4, CARPOOL_UNKNOWN);
}

START_TEST(a_message_sent_before_is_unknown_even_if_closing_finds_its_repeat_unnumbered)
{
    start_producer((struct carpool_options){0});
    submit_message(2, "a");
    ck_assert_int_eq(try_submit_message(3, "a"), CARPOOL_OK);
    ck_assert_int_eq(try_submit_message(4, "b"), CARPOOL_OK);
    reopen((struct carpool_options){0});
    ASSERT_STATUS(3, CARPOOL_UNKNOWN);
    ASSERT_STATUS(4, CARPOOL_UNAVAILABLE);
}

static const int64_t unusable_firsts[] = {-1, CARPOOL_MAX_SEQUENCE};

START_TEST(a_block_out_of_range_numbers_no_write)
{
    reopen((struct carpool_options){.producer = "me"});
    submit(CARPOOL_UPDATE, 1, 0);
    run_ms(0);
    fake_answer_item(0, CARPOOL_OK, unusable_firsts[_i]);
    run_ms(10);
    ASSERT_STATUS(1, CARPOOL_INTERNAL);
    ck_assert_uint_eq(fake.request_count, 1);
}

/* Answers each request from `first` on, a reservation with a block. Only the client may run out of
 * memory, and only until it has sent a write. */
static size_t count_writes_served(size_t first)
{
    size_t count = 0;
    run_ms(20);
    for (size_t i = first; i < fake.request_count; i++) {
        const long allocations_left = fake.allocations_left;
        fake.allocations_left = -1;
        count += fake_request(i).kind == CARPOOL_UPDATE;
        fake_answer_item(i, CARPOOL_OK, 100);
        fake.allocations_left = count == 0 ? allocations_left : -1;
        run_ms(20);
    }
    return count;
}

/* Fails the allocation that the loop has come to. */
START_TEST(a_failed_allocation_refuses_a_message_unsent_or_lets_it_through)
{
    reopen((struct carpool_options){.producer = "me"});
    fake.allocations_left = _i;
    const enum carpool_status submitted = try_submit_message(0, "a");
    const size_t sent_count = count_writes_served(0);
    const int status = submitted == CARPOOL_OK ? outcomes[0].status : (int)submitted;
    if (sent_count == 0) {
        ck_assert(status == CARPOOL_OVERLOADED || status == CARPOOL_UNAVAILABLE);
    } else {
        ck_assert(status == CARPOOL_OK && sent_count == 1);
    }

    const size_t next = fake.request_count;
    run_ms(1000);
    submit_message(0, "a");
    ck_assert_uint_eq(count_writes_served(next), 1);
    ASSERT_STATUS(0, CARPOOL_OK);
}

START_TEST(an_old_block_is_replaced_while_writes_go_on)
{
    const int64_t first = _i ? 100 + NUMBERING_BLOCK : INT64_C(1) << 40;
    start_producer((struct carpool_options){0});
    fake_pass_ms(INT64_C(11) * 60 * 1000);
    submit(CARPOOL_UPDATE, 2, 0);
    run_ms(0);
    ck_assert_int_eq(sequence_in(2), 101);
    fake_answer_item(3, CARPOOL_OK, first);
    submit(CARPOOL_UPDATE, 3, 0);
    run_ms(0);
    ck_assert_int_eq(sequence_in(4), _i ? 102 : first);
}

START_TEST(the_next_block_is_asked_for_when_half_of_this_one_is_left)
{
    struct client_numbering numbering = {.end = NUMBERING_BLOCK, .stale_ns = INT64_MAX};
    numbering.next = NUMBERING_BLOCK / 2;
    ck_assert(!numbering_wants_block(&numbering, false, 1));
    numbering.next++;
    ck_assert(numbering_wants_block(&numbering, false, 1));
    numbering_ask(&numbering);
    ck_assert(!numbering_wants_block(&numbering, true, 1));
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("client_producer");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, the_clients_own_reservation_takes_none_of_the_callers_room);
    tcase_add_loop_test(
        cases, writes_that_wait_for_numbers_let_reads_pass_and_fail_with_the_reservation, 0, 2);
    tcase_add_test(cases, a_break_resends_writes_in_order_under_their_first_numbers);
    tcase_add_loop_test(cases, a_resent_write_is_never_certainly_not_applied, 0,
                        COUNT_OF(after_a_break));
    tcase_add_test(cases, with_no_server_to_resend_to_only_a_sent_write_is_unknown);
    tcase_add_test(cases, an_unknown_write_is_not_resent_on_top_of_a_later_one);
    tcase_add_test(cases, a_message_id_keeps_its_number_while_it_is_in_the_window);
    tcase_add_test(cases,
                   a_message_sent_before_is_unknown_even_if_closing_finds_its_repeat_unnumbered);
    tcase_add_loop_test(cases,
                        a_refused_repeat_of_a_message_is_unknown_unless_its_first_send_failed, 0,
                        COUNT_OF(repeats));
    tcase_add_test(cases, a_message_stays_in_doubt_if_only_one_of_two_sends_failed);
    tcase_add_loop_test(cases, a_block_out_of_range_numbers_no_write, 0, COUNT_OF(unusable_firsts));
    tcase_add_loop_test(cases, a_failed_allocation_refuses_a_message_unsent_or_lets_it_through, 0,
                        16);
    tcase_add_loop_test(cases, an_old_block_is_replaced_while_writes_go_on, 0, 2);
    tcase_add_test(cases, the_next_block_is_asked_for_when_half_of_this_one_is_left);
    Suite *suite = suite_create("client_producer");
    suite_add_tcase(suite, cases);
    return suite;
}
