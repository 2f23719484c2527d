/* What the client answers and resends when its server is slow, silent or gone. */
#include "proto/base/text.h"
#include "tests/unit/client_rig.h"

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

Suite *test_suite(void)
{
    TCase *cases = tcase_create("client_outages");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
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
    Suite *suite = suite_create("client_outages");
    suite_add_tcase(suite, cases);
    return suite;
}
