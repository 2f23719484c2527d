#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/carpool.h"
#include "client/numbering.h"
#include "proto/text.h"
#include "tests/unit/fake_transport.h"
#include "tests/unit/suite.h"

enum {
    MAX_KEY = 3000,
    UNANSWERED = CARPOOL_STATUS_COUNT,
};

static struct carpool_client *client;

/* What became of the call for each key. */
static struct outcome {
    int status;
    char message[256];
} outcomes[MAX_KEY];

static void reopen(struct carpool_options options)
{
    carpool_close(client);
    options.shm = "/the/socket";
    client = carpool_open(&options);
}

static void set_up(void)
{
    fake_set_up();
    client = NULL;
    reopen((struct carpool_options){0});
}

static void tear_down(void)
{
    carpool_close(client);
    fake_tear_down();
}

static int64_t key_in(struct carpool_row row)
{
    struct carpool_value key = {0};
    carpool_row_find(row, "key", &key);
    return key.integer;
}

static void note_outcome(void *context, const struct carpool_answer *answer)
{
    struct outcome *outcome = context;
    ck_assert_int_eq(outcome->status, UNANSWERED);
    outcome->status = answer->outcome.status;
    (void)snprintf(outcome->message, sizeof outcome->message, "%.*s",
                   TEXT_ARGS(answer->outcome.message.size ? answer->outcome.message : text_of("")));
    struct carpool_results results = answer->results;
    struct carpool_result result;
    struct carpool_row row;
    if (carpool_results_next(&results, &result) && carpool_rows_next(&result.rows, &row)) {
        outcome->status = result.outcome.status;
        ck_assert(outcome->status != CARPOOL_OK || key_in(row) == outcome - outcomes);
    }
}

static enum carpool_status try_submit(enum carpool_kind kind, int key, uint32_t timeout_ms)
{
    const struct carpool_field field = carpool_key(carpool_integer(key));
    const struct carpool_item item = {.fields = &field, .field_count = 1};
    const struct carpool_request request = {
        .kind = kind, .pipeline = "p", .items = &item, .item_count = 1, .timeout_ms = timeout_ms};
    outcomes[key].status = UNANSWERED;
    return carpool_submit(client, &request, note_outcome, &outcomes[key]);
}

static void submit(enum carpool_kind kind, int key, uint32_t timeout_ms)
{
    ck_assert_int_eq(try_submit(kind, key, timeout_ms), CARPOOL_OK);
}

/* Polls at each millisecond. */
static void run_ms(int ms)
{
    carpool_poll(client, 0);
    for (int i = 0; i < ms; i++) {
        fake_pass_ms(1);
        carpool_poll(client, 0);
    }
}

/* The keys that the server has seen, over all connections. */
static const char *keys_seen(void)
{
    static char keys[256];
    char *end = keys;
    *end = '\0';
    for (size_t i = 0; i < fake.request_count; i++) {
        end += sprintf(end, "%s%d", i > 0 ? " " : "", (int)fake_key(i));
    }
    return keys;
}

#define ASSERT_STATUS(key, expected) ck_assert_int_eq(outcomes[key].status, expected)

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

/* ---- Deadlines ---- */

START_TEST(a_sent_read_times_out_and_its_late_answer_reaches_nobody)
{
    submit(CARPOOL_QUERY, 1, 100);
    submit(CARPOOL_QUERY, 2, 50);
    run_ms(49);
    ASSERT_STATUS(2, UNANSWERED);
    run_ms(1);
    ASSERT_STATUS(2, CARPOOL_TIMEOUT);
    submit(CARPOOL_QUERY, 3, 0);
    run_ms(0);
    fake_answer(1);
    run_ms(49);
    ASSERT_STATUS(1, UNANSWERED);
    run_ms(1);
    ASSERT_STATUS(1, CARPOOL_TIMEOUT);
    ASSERT_STATUS(3, UNANSWERED);
}

START_TEST(a_sent_write_waits_a_moment_for_the_servers_verdict_then_is_unknown)
{
    submit(CARPOOL_UPDATE, 1, 100);
    submit(CARPOOL_UPDATE, 2, 100);
    run_ms(200);
    fake_fail(0, CARPOOL_TIMEOUT);
    run_ms(500);
    ASSERT_STATUS(1, CARPOOL_TIMEOUT);
    ASSERT_STATUS(2, CARPOOL_UNKNOWN);
}

START_TEST(a_write_that_timed_out_unsent_is_never_sent)
{
    fake.opens_as = TRANSPORT_CONNECTING;
    submit(CARPOOL_UPDATE, 1, 100);
    submit(CARPOOL_UPDATE, 2, 102);
    submit(CARPOOL_UPDATE, 3, 1000);
    run_ms(102);
    fake_enter(TRANSPORT_OPEN);
    run_ms(0);
    ASSERT_STATUS(1, CARPOOL_TIMEOUT);
    ASSERT_STATUS(2, CARPOOL_TIMEOUT);
    ck_assert_str_eq(keys_seen(), "3");
    ck_assert_uint_eq(fake_request(0).timeout_ms, 898);
}

START_TEST(a_half_sent_write_is_unknown_at_its_deadline_and_finished_only_on_that_connection)
{
    const bool breaks = _i;
    fake.room = 0;
    submit(CARPOOL_UPDATE, 1, 100);
    submit(CARPOOL_UPDATE, 2, 100);
    run_ms(700);
    ASSERT_STATUS(1, CARPOOL_UNKNOWN);
    ASSERT_STATUS(2, CARPOOL_TIMEOUT);
    fake.room = SIZE_MAX;
    fake_enter(breaks ? TRANSPORT_BROKEN : TRANSPORT_OPEN);
    submit(CARPOOL_UPDATE, 3, 0);
    run_ms(20);
    ck_assert_str_eq(keys_seen(), breaks ? "3" : "1 3");
}

/* ---- Losing the server ---- */

START_TEST(no_server_is_unavailable_at_once_and_named)
{
    fake.opens_as = TRANSPORT_BROKEN;
    submit(CARPOOL_UPDATE, 1, 0);
    run_ms(0);
    ASSERT_STATUS(1, CARPOOL_UNAVAILABLE);
    ck_assert_str_eq(outcomes[1].message, "cannot reach carpoold at /the/socket: cut");
}

START_TEST(a_silent_server_is_given_up)
{
    fake.opens_as = TRANSPORT_CONNECTING;
    submit(CARPOOL_UPDATE, 1, 0);
    run_ms(5000);
    ASSERT_STATUS(1, CARPOOL_UNAVAILABLE);
}

START_TEST(a_break_resends_reads_in_order_and_leaves_sent_writes_unknown)
{
    fake.room = 4;
    submit(CARPOOL_QUERY, 1, 0);
    submit(CARPOOL_UPDATE, 2, 0);
    submit(CARPOOL_UPDATE, 3, 0);
    submit(CARPOOL_QUERY, 4, 0);
    submit(CARPOOL_UPDATE, 5, 0);
    submit(CARPOOL_QUERY, 6, 0);
    run_ms(0);
    fake_answer(1);
    fake_enter(TRANSPORT_BROKEN);
    fake.room = SIZE_MAX;
    run_ms(20);
    ASSERT_STATUS(2, CARPOOL_OK);
    ASSERT_STATUS(3, CARPOOL_UNKNOWN);
    ck_assert_str_eq(keys_seen(), "1 2 3 4 1 4 5 6");
    ck_assert_uint_eq(carpool_pending(client), 4);
}

static void lose_server(void)
{
    submit(CARPOOL_QUERY, 1, 0);
    run_ms(0);
    fake.opens_as = TRANSPORT_BROKEN;
    fake_enter(TRANSPORT_BROKEN);
}

START_TEST(a_short_restart_is_ridden_out_with_backoff)
{
    lose_server();
    run_ms(4000);
    ck_assert_uint_gt(fake.open_count, 20);
    ck_assert_uint_lt(fake.open_count, 60);
    fake.opens_as = TRANSPORT_OPEN;
    fake.echoes = true;
    run_ms(200);
    ASSERT_STATUS(1, CARPOOL_OK);
}

START_TEST(a_long_outage_fails_calls_quickly_until_it_ends)
{
    reopen((struct carpool_options){.reconnect_ms = 1000});
    lose_server();
    run_ms(1200);
    ASSERT_STATUS(1, CARPOOL_UNAVAILABLE);
    submit(CARPOOL_UPDATE, 2, 0);
    run_ms(200);
    ASSERT_STATUS(2, CARPOOL_UNAVAILABLE);

    const size_t attempts = fake.open_count;
    run_ms(1000);
    ck_assert_uint_eq(fake.open_count, attempts);
    fake.opens_as = TRANSPORT_OPEN;
    fake.echoes = true;
    submit(CARPOOL_UPDATE, 3, 0);
    run_ms(1);
    ASSERT_STATUS(3, CARPOOL_OK);
}

START_TEST(a_draining_server_is_heard_out_and_what_it_refused_goes_to_the_next)
{
    for (int key = 1; key <= 3; key++) {
        submit(CARPOOL_UPDATE, key, 0);
    }
    run_ms(0);
    fake_fail(2, CARPOOL_UNAVAILABLE);
    fake_fail(1, CARPOOL_UNAVAILABLE);
    fake_enter(_i ? TRANSPORT_DRAINING : TRANSPORT_OPEN);
    submit(CARPOOL_UPDATE, 4, 0);
    run_ms(100);
    ck_assert_str_eq(keys_seen(), "1 2 3");
    fake_answer(0);
    run_ms(20);
    ASSERT_STATUS(1, CARPOOL_OK);
    ck_assert_uint_eq(fake.open_count, 2);
    ck_assert_str_eq(keys_seen(), "1 2 3 2 3 4");
}

START_TEST(a_call_that_no_server_survives_or_takes_is_not_resent_for_ever)
{
    submit(CARPOOL_QUERY, 1, 0);
    run_ms(0);
    for (size_t i = 0; i < 20 && outcomes[1].status == UNANSWERED; i++) {
        if (_i) {
            fake_fail(i, CARPOOL_UNAVAILABLE);
        } else {
            fake_send_bytes(text_of("rubbish"));
        }
        run_ms(200);
    }
    ASSERT_STATUS(1, CARPOOL_UNAVAILABLE);
    ck_assert_ptr_nonnull(strstr(outcomes[1].message, _i ? "said the server" : "broken answer"));
}

START_TEST(a_watch_does_not_hold_up_the_move_to_the_next_server)
{
    submit(CARPOOL_WATCH_JOB, 1, 0);
    for (size_t i = 0; i < 40; i++) {
        run_ms(200);
        ck_assert_uint_eq(fake.request_count, i + 1);
        fake_enter(TRANSPORT_DRAINING);
    }
    ASSERT_STATUS(1, UNANSWERED);
}

START_TEST(patience_starts_when_the_lost_server_is_next_needed)
{
    submit(CARPOOL_QUERY, 1, 0);
    run_ms(0);
    fake_answer(0);
    fake_enter(TRANSPORT_DRAINING);
    run_ms(1);
    fake_pass_ms(60000);
    fake.opens_as = TRANSPORT_BROKEN;
    submit(CARPOOL_QUERY, 2, 0);
    run_ms(100);
    ASSERT_STATUS(2, UNANSWERED);
}

/* ---- Producer mode ---- */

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

static void submit_message(int key, const char *id)
{
    const struct carpool_field field = carpool_key(carpool_integer(key));
    const struct carpool_item item = {.fields = &field, .field_count = 1, .message_id = id};
    const struct carpool_request request = {
        .kind = CARPOOL_UPDATE, .pipeline = "p", .items = &item, .item_count = 1};
    outcomes[key].status = UNANSWERED;
    ck_assert_int_eq(carpool_submit(client, &request, note_outcome, &outcomes[key]), CARPOOL_OK);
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
    {CARPOOL_DUPLICATE, false, CARPOOL_DUPLICATE}, {CARPOOL_CONFLICT, false, CARPOOL_CONFLICT},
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
    ASSERT_STATUS(4, CARPOOL_UNKNOWN);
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
    struct numbering numbering = {.end = NUMBERING_BLOCK, .stale_ns = INT64_MAX};
    numbering.next = NUMBERING_BLOCK / 2;
    ck_assert(!numbering_wants_block(&numbering, false, 1));
    numbering.next++;
    ck_assert(numbering_wants_block(&numbering, false, 1));
    numbering_ask(&numbering);
    ck_assert(!numbering_wants_block(&numbering, true, 1));
}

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
    TCase *cases = tcase_create("client");
    tcase_add_checked_fixture(cases, set_up, tear_down);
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
    tcase_add_test(cases, a_failed_allocation_is_an_error_and_the_next_call_works);
    tcase_add_test(cases, a_sent_read_times_out_and_its_late_answer_reaches_nobody);
    tcase_add_test(cases, a_sent_write_waits_a_moment_for_the_servers_verdict_then_is_unknown);
    tcase_add_test(cases, a_write_that_timed_out_unsent_is_never_sent);
    tcase_add_loop_test(
        cases, a_half_sent_write_is_unknown_at_its_deadline_and_finished_only_on_that_connection, 0,
        2);
    tcase_add_test(cases, no_server_is_unavailable_at_once_and_named);
    tcase_add_test(cases, a_silent_server_is_given_up);
    tcase_add_test(cases, a_break_resends_reads_in_order_and_leaves_sent_writes_unknown);
    tcase_add_test(cases, a_short_restart_is_ridden_out_with_backoff);
    tcase_add_test(cases, a_long_outage_fails_calls_quickly_until_it_ends);
    tcase_add_loop_test(cases, a_draining_server_is_heard_out_and_what_it_refused_goes_to_the_next,
                        0, 2);
    tcase_add_loop_test(cases, a_call_that_no_server_survives_or_takes_is_not_resent_for_ever, 0,
                        2);
    tcase_add_test(cases, a_watch_does_not_hold_up_the_move_to_the_next_server);
    tcase_add_test(cases, patience_starts_when_the_lost_server_is_next_needed);
    tcase_add_test(cases, the_clients_own_reservation_takes_none_of_the_callers_room);
    tcase_add_loop_test(
        cases, writes_that_wait_for_numbers_let_reads_pass_and_fail_with_the_reservation, 0, 2);
    tcase_add_test(cases, a_break_resends_writes_in_order_under_their_first_numbers);
    tcase_add_loop_test(cases, a_resent_write_is_never_certainly_not_applied, 0,
                        COUNT_OF(after_a_break));
    tcase_add_test(cases, with_no_server_to_resend_to_only_a_sent_write_is_unknown);
    tcase_add_test(cases, an_unknown_write_is_not_resent_on_top_of_a_later_one);
    tcase_add_test(cases, a_message_id_keeps_its_number_while_it_is_in_the_window);
    tcase_add_loop_test(cases, an_old_block_is_replaced_while_writes_go_on, 0, 2);
    tcase_add_test(cases, the_next_block_is_asked_for_when_half_of_this_one_is_left);
    tcase_add_test(cases, the_descriptor_is_readable_only_when_there_is_work);
    tcase_add_test(cases, the_descriptor_covers_deadlines_reconnects_and_floods);
    tcase_add_test(cases, threads_that_share_a_handle_each_get_their_own_answers);
    Suite *suite = suite_create("client");
    suite_add_tcase(suite, cases);
    return suite;
}
