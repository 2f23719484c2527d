/* The client's transport, against a server that the test plays step by step; and the paths. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/c/transport/transport.h"
#include "proto/base/text.h"
#include "shm/channel.h"
#include "shm/handshake.h"
#include "shm/segment.h"
#include "shm/socket_path.h"
#include "tests/unit/suite.h"

static char folder[] = "/tmp/carpool-test-XXXXXX";
static char path[64];
static struct transport *transport;
static int peer;
static struct channel server;

static void make_folder(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
    (void)snprintf(path, sizeof path, "%s/inside", folder);
}

static void remove_folder(void)
{
    (void)remove(path);
    rmdir(folder);
}

static void connect_to(const char *address)
{
    static struct endpoint endpoint;
    endpoint.address = address;
    transport = transport_shm_connect(&endpoint);
}

static void connect_and_accept(void)
{
    struct sockaddr_un address;
    ck_assert_ptr_null(socket_path_resolve(path, SOCKET_USE_LISTEN, &address));
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    connect_to(path);
    ck_assert_int_eq(transport->state, TRANSPORT_CONNECTING);
    peer = accept(listener, NULL, NULL);
    close(listener);
}

static void disconnect(void)
{
    transport->ops->close(transport);
    channel_close(&server);
}

static bool is_readable(void)
{
    return poll(&(struct pollfd){.fd = transport->descriptor, .events = POLLIN}, 1, 0) == 1;
}

static void wake(void)
{
    ck_assert(is_readable());
    transport->ops->wake(transport);
}

static void welcome(void)
{
    struct greeting greeting;
    ck_assert_int_eq(handshake_receive(peer, &greeting, NULL), HANDSHAKE_GREETED);
    const int segment = segment_create();
    ck_assert(channel_open(&server, CHANNEL_SERVER, peer, segment, CARPOOL_MAX_REQUEST_BYTES));
    ck_assert(handshake_send(peer, VERDICT_WELCOME, segment));
    wake();
    ck_assert_int_eq(transport->state, TRANSPORT_OPEN);
}

static void assert_broken(const char *reason)
{
    ck_assert_int_eq(transport->state, TRANSPORT_BROKEN);
    ck_assert_msg(strstr(transport->error, reason) != NULL, "%s", transport->error);
}

static const struct {
    struct greeting greeting;
    const char *reason;
} REFUSALS[] = {
    {{"CARPOOL", 99, {VERDICT_WRONG_VERSION}}, "ring layout 99"},
    {{"CARPOOL", LAYOUT_VERSION, {VERDICT_DENIED}}, "shm_mode"},
    {{"CARPOOL", LAYOUT_VERSION, {VERDICT_FULL}}, "no room"},
    {{"CARPOOL", LAYOUT_VERSION, {VERDICT_WELCOME}}, "did not arrive"},
    {{"HTTP/1.", 0, {0}}, "not carpoold"},
};

START_TEST(a_refusal_says_why_even_if_our_greeting_went_unread)
{
    ck_assert_int_eq(write(peer, &REFUSALS[_i].greeting, sizeof(struct greeting)), 16);
    close(peer);
    wake();
    assert_broken(REFUSALS[_i].reason);
}

START_TEST(an_unsealed_segment_is_refused)
{
    const int unsealed = memfd_create("unsealed", 0);
    ck_assert_int_eq(ftruncate(unsealed, sizeof(struct segment)), 0);
    ck_assert(handshake_send(peer, VERDICT_WELCOME, unsealed));
    wake();
    assert_broken("cannot map");
}

START_TEST(answers_sent_before_a_hang_up_are_received_first)
{
    welcome();
    ck_assert(ring_write(&server.outgoing, text_of("last")));
    channel_flush(&server);
    close(peer);
    wake();
    ck_assert_int_eq(transport->state, TRANSPORT_DRAINING);
    struct carpool_text record;
    ck_assert(transport->ops->receive(transport, &record) && text_is(record, "last"));
    ck_assert(!transport->ops->receive(transport, &record));
    assert_broken("hung up");
}

START_TEST(nothing_is_sent_to_a_server_that_is_leaving)
{
    welcome();
    channel_announce_draining(&server);
    ck_assert(is_readable());
    ck_assert(!transport->ops->send(transport, text_of("late")));
    ck_assert_int_eq(transport->state, TRANSPORT_DRAINING);
    transport->ops->flush(transport);
    ck_assert(!ring_has_bytes(&server.incoming));
}

START_TEST(room_for_a_refused_record_wakes_the_sender)
{
    static const char large[LAYOUT_RING_BYTES];
    const struct carpool_text sent = {large, sizeof large};
    welcome();
    ck_assert(!transport->ops->send(transport, sent));
    ck_assert(transport->ops->may_sleep(transport) && !is_readable());
    struct carpool_text received;
    ck_assert_int_eq(ring_read(&server.incoming, &received), RING_NOTHING);
    channel_flush(&server);
    wake();
    ck_assert(transport->ops->has_news(transport) && transport->ops->send(transport, sent));
    transport->ops->flush(transport);
    ck_assert_int_eq(ring_read(&server.incoming, &received), RING_RECORD);
    ck_assert(text_equal(sent, received));
}

START_TEST(a_corrupt_ring_breaks_the_transport)
{
    welcome();
    server.segment->answers.written = 3;
    ck_assert(!transport->ops->may_sleep(transport));
    ck_assert(!transport->ops->receive(transport, &(struct carpool_text){0}));
    assert_broken("out of range");
}

START_TEST(a_missing_socket_is_named)
{
    connect_to(path);
    assert_broken(path);
    disconnect();
}

START_TEST(a_path_too_long_for_a_socket_is_not_cut)
{
    static char long_path[200];
    (void)snprintf(long_path, sizeof long_path, "%s%0*d", path, 108 - (int)strlen(path), 0);
    connect_to(long_path);
    assert_broken("107 bytes");
    disconnect();
}

START_TEST(the_default_path_needs_an_absolute_runtime_folder)
{
    setenv("XDG_RUNTIME_DIR", "/run/user/7", true);
    char *in_runtime = socket_path_default();
    ck_assert_str_eq(in_runtime, "/run/user/7/carpool.sock");
    setenv("XDG_RUNTIME_DIR", "relative", true);
    char *fallback = socket_path_default();
    char expected[64];
    (void)snprintf(expected, sizeof expected, "/tmp/carpool-%u/carpool.sock", geteuid());
    ck_assert_str_eq(fallback, expected);
    free(in_runtime);
    free(fallback);
}

START_TEST(only_a_private_folder_passes)
{
    ck_assert_ptr_nonnull(socket_folder_check(path, SOCKET_USE_CONNECT));
    ck_assert_ptr_null(socket_folder_check(path, SOCKET_USE_LISTEN));
    ck_assert_ptr_null(socket_folder_check(path, SOCKET_USE_CONNECT));
    ck_assert_int_eq(chmod(path, 0770), 0);
    ck_assert_ptr_nonnull(strstr(socket_folder_check(path, SOCKET_USE_LISTEN), "0700"));
    if (chown(path, geteuid() + 1, -1) == 0) { /* only root can */
        ck_assert_ptr_nonnull(strstr(socket_folder_check(path, SOCKET_USE_LISTEN), "another user"));
    }
    ck_assert(rmdir(path) == 0 && symlink(folder, path) == 0);
    ck_assert_ptr_nonnull(strstr(socket_folder_check(path, SOCKET_USE_LISTEN), "link"));
}

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *cases = tcase_create(name);
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, make_folder, remove_folder);
    suite_add_tcase(suite, cases);
    return cases;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_shm");
    TCase *talk = add_case(suite, "connected");
    tcase_add_checked_fixture(talk, connect_and_accept, disconnect);
    tcase_add_loop_test(talk, a_refusal_says_why_even_if_our_greeting_went_unread, 0,
                        COUNT_OF(REFUSALS));
    tcase_add_test(talk, an_unsealed_segment_is_refused);
    tcase_add_test(talk, answers_sent_before_a_hang_up_are_received_first);
    tcase_add_test(talk, nothing_is_sent_to_a_server_that_is_leaving);
    tcase_add_test(talk, room_for_a_refused_record_wakes_the_sender);
    tcase_add_test(talk, a_corrupt_ring_breaks_the_transport);
    TCase *paths = add_case(suite, "paths");
    tcase_add_test(paths, a_missing_socket_is_named);
    tcase_add_test(paths, a_path_too_long_for_a_socket_is_not_cut);
    tcase_add_test(paths, the_default_path_needs_an_absolute_runtime_folder);
    tcase_add_test(paths, only_a_private_folder_passes);
    return suite;
}
