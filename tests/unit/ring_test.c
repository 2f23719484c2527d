/* One ring, with both ends in one thread. Its bytes are on the heap, where the sanitizer sees any
 * access beyond them. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "shm/ring.h"
#include "tests/unit/suite.h"

enum {
    SMALL_RING_BYTES = 256,
    MAX_RECORD_BYTES = 5000,
};

static struct ring_control control;
static struct ring ring;
static struct ring_writer writer;
static struct ring_reader reader;
static char noise[2 * MAX_RECORD_BYTES];

static void open_ring(size_t capacity)
{
    control = (struct ring_control){0};
    ring = (struct ring){&control, calloc(1, capacity), capacity};
    ring_writer_init(&writer, ring);
    ring_reader_init(&reader, ring, MAX_RECORD_BYTES);
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (char)rand_r(&seed);
    }
}

static void close_ring(void)
{
    ring_reader_free(&reader);
    free(ring.bytes);
}

static struct carpool_text sample(size_t number, size_t size)
{
    return (struct carpool_text){noise + number % 1000, size};
}

static enum ring_result carry(struct carpool_text sent, struct carpool_text *received)
{
    for (;;) {
        const bool written = ring_write(&writer, sent);
        (void)ring_publish(&writer);
        const enum ring_result result = ring_read(&reader, received);
        (void)ring_release(&reader);
        if (written || result != RING_NOTHING) {
            ck_assert(written);
            return result;
        }
    }
}

static void assert_carried(struct carpool_text sent)
{
    struct carpool_text received;
    ck_assert(carry(sent, &received) == RING_RECORD && text_equal(sent, received));
}

static size_t fill_with(size_t record_bytes)
{
    size_t count = 0;
    while (ring_write(&writer, sample(count, record_bytes))) {
        count++;
    }
    return count;
}

static const size_t SIZES[] = {0, 1, 3, 4, 5, 248, 251, 252, 253, 256, 257, MAX_RECORD_BYTES};

START_TEST(a_record_of_any_size_crosses_from_any_offset)
{
    open_ring(SMALL_RING_BYTES);
    for (size_t offset = 0; offset < SMALL_RING_BYTES; offset += 4) {
        while (writer.position % SMALL_RING_BYTES != offset) {
            struct carpool_text empty;
            carry(sample(0, 0), &empty);
        }
        assert_carried(sample(offset, SIZES[_i]));
    }
}

START_TEST(progress_shows_only_when_published_or_released)
{
    open_ring(SMALL_RING_BYTES);
    ck_assert_uint_eq(fill_with(12), SMALL_RING_BYTES / 16);
    ck_assert(!ring_has_bytes(&reader));
    (void)ring_publish(&writer);
    struct carpool_text record;
    ck_assert_int_eq(ring_read(&reader, &record), RING_RECORD);
    ck_assert(!ring_has_room(&writer));
    (void)ring_release(&reader);
    ck_assert_uint_eq(fill_with(12), 1);
}

START_TEST(a_record_that_was_read_cannot_be_changed)
{
    open_ring(SMALL_RING_BYTES);
    struct carpool_text record;
    ck_assert_int_eq(carry(text_of("checked"), &record), RING_RECORD);
    memset(ring.bytes, 'x', ring.capacity);
    ck_assert(text_is(record, "checked"));
}

START_TEST(an_oversized_record_is_skipped_but_for_its_head)
{
    open_ring(SMALL_RING_BYTES);
    struct carpool_text head;
    ck_assert_int_eq(carry(sample(7, MAX_RECORD_BYTES + 1), &head), RING_TOO_LARGE);
    ck_assert(text_equal(head, sample(7, RING_HEAD_BYTES)));
    ck_assert_uint_lt(reader.record.capacity, 4 * RING_HEAD_BYTES);
    assert_carried(text_of("next"));
}

START_TEST(only_a_sleeper_is_woken_and_only_once)
{
    open_ring(SMALL_RING_BYTES);
    const bool sleeps[] = {false, true, false};
    for (size_t i = 0; i < COUNT_OF(sleeps); i++) {
        if (sleeps[i]) {
            ring_reader_set_sleeping(&reader, true);
            ring_writer_set_sleeping(&writer, true);
        }
        ck_assert(!ring_publish(&writer) && !ring_release(&reader));
        ck_assert(ring_write(&writer, text_of("news")));
        ck_assert(ring_publish(&writer) == sleeps[i]);
        struct carpool_text record;
        ck_assert_int_eq(ring_read(&reader, &record), RING_RECORD);
        ck_assert(ring_release(&reader) == sleeps[i]);
    }
}

START_TEST(a_quiet_writer_keeps_to_the_first_pages_yet_can_use_them_all)
{
    open_ring(LAYOUT_RING_BYTES);
    for (size_t i = 0; i < 2000; i++) {
        assert_carried(sample(i, 500));
        ck_assert_int_eq(ring_read(&reader, &(struct carpool_text){0}), RING_NOTHING);
        (void)ring_release(&reader);
    }
    size_t touched_bytes = ring.capacity;
    while (ring.bytes[touched_bytes - 1] == 0) {
        touched_bytes--;
    }
    ck_assert_uint_le(touched_bytes, 3 * LAYOUT_PAGE_BYTES);
    ck_assert_uint_eq(fill_with(124), 4096);
}

static size_t size_of_sample(size_t number, size_t limit)
{
    return number * 2654435761U % limit;
}

/* Odd seeds use a ring that is long enough for laps to end early. */
START_TEST(records_keep_their_order_however_the_steps_interleave)
{
    unsigned seed = _i;
    open_ring(_i % 2 == 0 ? SMALL_RING_BYTES : 64 << 10);
    const size_t limit = _i % 4 < 2 ? 60 : MAX_RECORD_BYTES;
    size_t sent = 0;
    size_t received = 0;
    bool intact = true;
    while (received < 5000 && intact && writer.fault == NULL && reader.fault == NULL) {
        const int step = rand_r(&seed) % 9;
        struct carpool_text record;
        if (step < 3) {
            sent += ring_write(&writer, sample(sent, size_of_sample(sent, limit)));
        } else if (step == 3) {
            (void)ring_publish(&writer);
        } else if (step == 4) {
            (void)ring_release(&reader);
        } else if (ring_read(&reader, &record) != RING_NOTHING) {
            intact = text_equal(record, sample(received, size_of_sample(received, limit)));
            received++;
        }
    }
    ck_assert_msg(intact && received == 5000, "seed %d, record %zu", _i, received);
}

/* Both cursors stand at 16 when the peer stores one of these. */
static const struct {
    const char *name;
    uint64_t cursor;
} BAD_CURSORS[] = {
    {"goes back", 12},
    {"is zeroed", 0},
    {"is not aligned", 18},
    {"is more than a ring ahead", 16 + SMALL_RING_BYTES + 4},
    {"would overflow", UINT64_MAX - 3},
};

START_TEST(a_bad_cursor_is_a_fault_on_either_side)
{
    open_ring(SMALL_RING_BYTES);
    assert_carried(sample(0, 12));
    ck_assert_uint_eq(fill_with(12), SMALL_RING_BYTES / 16);
    control.written = BAD_CURSORS[_i].cursor;
    control.read = BAD_CURSORS[_i].cursor;
    struct carpool_text record;
    ck_assert_int_eq(ring_read(&reader, &record), RING_NOTHING);
    ck_assert(!ring_write(&writer, sample(0, 12)));
    ck_assert_msg(reader.fault != NULL && writer.fault != NULL, "%s", BAD_CURSORS[_i].name);
}

START_TEST(a_lap_cannot_end_beyond_what_was_written)
{
    open_ring(SMALL_RING_BYTES);
    memset(ring.bytes, 0xff, 4);
    control.written = 8;
    struct carpool_text record;
    ck_assert_int_eq(ring_read(&reader, &record), RING_NOTHING);
    ck_assert_ptr_nonnull(reader.fault);
}

static void scribble(unsigned *seed)
{
    const int kind = rand_r(seed) % 8;
    const uint64_t nearby = reader.position + rand_r(seed) % 100 * 4 - 32;
    if (kind == 0) {
        control.written = nearby;
    } else if (kind == 1) {
        control.read = nearby;
    } else {
        const uint32_t words[] = {0, rand_r(seed) % 300, rand_r(seed), UINT32_MAX};
        memcpy(ring.bytes + nearby % ring.capacity, &words[kind % 4], sizeof words[0]);
    }
}

static bool stays_in_bounds_under_scribbling(unsigned seed)
{
    bool in_bounds = true;
    for (int step = 0; step < 200 && in_bounds; step++) {
        (void)ring_write(&writer, sample(0, 21));
        (void)ring_publish(&writer);
        scribble(&seed);
        struct carpool_text record;
        while (ring_read(&reader, &record) != RING_NOTHING) {
            in_bounds &= record.size <= MAX_RECORD_BYTES;
        }
        in_bounds &= reader.position - reader.released <= ring.capacity &&
                     writer.position - writer.read <= ring.capacity;
        (void)ring_release(&reader);
    }
    return in_bounds;
}

START_TEST(scribbling_never_leads_either_side_out_of_bounds)
{
    for (unsigned seed = 0; seed < 500; seed++) {
        open_ring(SMALL_RING_BYTES);
        ck_assert_msg(stays_in_bounds_under_scribbling(seed), "seed %u", seed);
        close_ring();
    }
    open_ring(SMALL_RING_BYTES);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("ring");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, NULL, close_ring);
    tcase_add_loop_test(cases, a_record_of_any_size_crosses_from_any_offset, 0, COUNT_OF(SIZES));
    tcase_add_test(cases, progress_shows_only_when_published_or_released);
    tcase_add_test(cases, a_record_that_was_read_cannot_be_changed);
    tcase_add_test(cases, an_oversized_record_is_skipped_but_for_its_head);
    tcase_add_test(cases, only_a_sleeper_is_woken_and_only_once);
    tcase_add_test(cases, a_quiet_writer_keeps_to_the_first_pages_yet_can_use_them_all);
    tcase_add_loop_test(cases, records_keep_their_order_however_the_steps_interleave, 0, 8);
    tcase_add_loop_test(cases, a_bad_cursor_is_a_fault_on_either_side, 0, COUNT_OF(BAD_CURSORS));
    tcase_add_test(cases, a_lap_cannot_end_beyond_what_was_written);
    tcase_add_test(cases, scribbling_never_leads_either_side_out_of_bounds);
    Suite *suite = suite_create("ring");
    suite_add_tcase(suite, cases);
    return suite;
}
