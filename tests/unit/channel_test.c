/* Both ends of a real segment and socket at once: as two processes, and as two threads, which
 * ThreadSanitizer can follow. Both ends really sleep, so a lost doorbell shows as a timeout. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "shm/channel.h"
#include "shm/segment.h"
#include "tests/unit/suite.h"

enum {
    MAX_RECORD_BYTES = 3 * LAYOUT_RING_BYTES,
    NOISE_SHIFTS = 1000,
};

static const struct traffic {
    const char *name;
    size_t count;
    size_t in_flight;
    size_t max_bytes;
} TRAFFIC[] = {
    {"one at a time", 2000, 1, 100},
    {"a stream of small records", 200000, 4096, 100},
    {"more than both rings hold", 5000, 5000, 4000},
    {"records larger than the ring", 12, 3, MAX_RECORD_BYTES},
};

static char noise[MAX_RECORD_BYTES + NOISE_SHIFTS];
static int sockets[2];
static int segment;
static struct channel client;
static struct channel server;

static void set_up(void)
{
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (char)(i * i / 251);
    }
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    segment = segment_create();
    ck_assert(channel_open(&client, CHANNEL_CLIENT, sockets[0], segment, MAX_RECORD_BYTES));
    ck_assert(channel_open(&server, CHANNEL_SERVER, sockets[1], segment, MAX_RECORD_BYTES));
}

static void tear_down(void)
{
    channel_close(&client);
    channel_close(&server);
}

static bool is_readable(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, timeout_ms) == 1;
}

/* False if the peer has gone. */
static bool wait_for(struct channel *channel, struct channel_wants wants)
{
    if (!channel_may_sleep(channel, wants)) {
        return channel_fault(channel) == NULL;
    }
    return is_readable(channel->socket, -1) && channel_clear_doorbell(channel);
}

static void *echo_until_hang_up(void *argument)
{
    struct channel *channel = argument;
    struct carpool_text record;
    bool holds_record = false;
    do {
        while (holds_record || ring_read(&channel->incoming, &record) == RING_RECORD) {
            holds_record = !ring_write(&channel->outgoing, record);
            if (holds_record) {
                break;
            }
        }
    } while (wait_for(channel, (struct channel_wants){!holds_record, holds_record}));
    return NULL;
}

static struct carpool_text sample(const struct traffic *traffic, size_t number)
{
    return (struct carpool_text){noise + number % NOISE_SHIFTS,
                                 number * 2654435761U % traffic->max_bytes};
}

static bool may_send(const struct traffic *traffic, size_t sent, size_t received)
{
    return sent < traffic->count && sent - received < traffic->in_flight;
}

static void send_and_compare(const struct traffic *traffic)
{
    size_t sent = 0;
    size_t received = 0;
    bool intact = true;
    while (intact && received < traffic->count) {
        while (may_send(traffic, sent, received) &&
               ring_write(&client.outgoing, sample(traffic, sent))) {
            sent++;
        }
        intact = wait_for(&client, (struct channel_wants){true, may_send(traffic, sent, received)});
        struct carpool_text record;
        while (intact && ring_read(&client.incoming, &record) == RING_RECORD) {
            intact = text_equal(record, sample(traffic, received++));
        }
    }
    close(sockets[0]);
    ck_assert_msg(intact, "%s: record %zu", traffic->name, received);
}

START_TEST(another_process_echoes_every_record)
{
    const pid_t child = fork();
    if (child == 0) {
        close(sockets[0]);
        echo_until_hang_up(&server);
        _exit(channel_fault(&server) == NULL ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    close(sockets[1]);
    send_and_compare(&TRAFFIC[_i]);
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
}

START_TEST(another_thread_echoes_every_record)
{
    /* ThreadSanitizer goes by address, so both ends must use the same mapping. */
    server.incoming.ring = client.outgoing.ring;
    server.outgoing.ring = client.incoming.ring;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, echo_until_hang_up, &server), 0);
    send_and_compare(&TRAFFIC[_i]);
    pthread_join(thread, NULL);
    ck_assert_ptr_null(channel_fault(&server));
}

static void pass_one_record(void)
{
    struct carpool_text record;
    ck_assert(ring_write(&client.outgoing, text_of("news")));
    channel_flush(&client);
    ck_assert_int_eq(ring_read(&server.incoming, &record), RING_RECORD);
    channel_flush(&server);
}

START_TEST(the_doorbell_is_silent_while_both_are_awake)
{
    ck_assert(channel_may_sleep(&server, (struct channel_wants){.bytes = true}));
    channel_stay_awake(&server);
    pass_one_record();
    ck_assert(!is_readable(sockets[0], 0) && !is_readable(sockets[1], 0));
}

START_TEST(news_from_before_the_flag_prevents_sleep)
{
    ck_assert(ring_write(&client.outgoing, text_of("early")));
    channel_flush(&client);
    ck_assert(!channel_may_sleep(&server, (struct channel_wants){.bytes = true}));
}

/* The sockets here are blocking ones, and SIGPIPE is not ignored. */
START_TEST(a_doorbell_that_nobody_hears_neither_blocks_nor_kills)
{
    for (int i = 0; i < 2000; i++) {
        if (i == 1999) {
            close(sockets[1]);
        }
        ring_reader_set_sleeping(&server.incoming, true);
        pass_one_record();
    }
    ck_assert(!channel_clear_doorbell(&client));
}

START_TEST(a_segment_cannot_be_resized_or_sealed_further)
{
    ck_assert(ftruncate(segment, 0) == -1 && errno == EPERM);
    ck_assert(ftruncate(segment, 2 * sizeof(struct segment)) == -1 && errno == EPERM);
    ck_assert(fcntl(segment, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) == -1 && errno == EPERM);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("channel");
    tcase_set_timeout(cases, 120);
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_loop_test(cases, another_process_echoes_every_record, 0, COUNT_OF(TRAFFIC));
    tcase_add_loop_test(cases, another_thread_echoes_every_record, 0, COUNT_OF(TRAFFIC));
    tcase_add_test(cases, the_doorbell_is_silent_while_both_are_awake);
    tcase_add_test(cases, news_from_before_the_flag_prevents_sleep);
    tcase_add_test(cases, a_doorbell_that_nobody_hears_neither_blocks_nor_kills);
    tcase_add_test(cases, a_segment_cannot_be_resized_or_sealed_further);
    Suite *suite = suite_create("channel");
    suite_add_tcase(suite, cases);
    return suite;
}
