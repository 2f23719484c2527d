/* The protobuf form. Writing is ours and reading is protobuf-c's, from the generated code, so a
 * round trip also shows that the field numbers agree with carpool.proto. */
#include <stdlib.h>

#include "proto/protobuf/read.h"
#include "proto/protobuf/write.h"
#include "tests/unit/suite.h"

#define TEXT(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

static const struct protobuf_envelope NO_ENVELOPE = {0};
static const struct carpool_outcome FINE = {.status = CARPOOL_OK};

static const struct carpool_value VALUES[] = {
    {.type = CARPOOL_NULL},
    {.type = CARPOOL_INTEGER, .integer = 0},
    {.type = CARPOOL_INTEGER, .integer = 128},
    {.type = CARPOOL_INTEGER, .integer = INT64_MIN},
    {.type = CARPOOL_INTEGER, .integer = INT64_MAX},
    {.type = CARPOOL_BOOLEAN, .integer = 0},
    {.type = CARPOOL_BOOLEAN, .integer = 1},
    {.type = CARPOOL_DECIMAL, .text = TEXT("17.90")},
    {.type = CARPOOL_TEXT, .text = TEXT("")},
    {.type = CARPOOL_TEXT, .text = TEXT("before\0after")},
    {.type = CARPOOL_BYTES, .text = TEXT("\xff\x00")},
    {.type = CARPOOL_JSON, .text = TEXT("[1.0]")},
};
static const struct carpool_value ONE = {.type = CARPOOL_INTEGER, .integer = 1};

static struct protobuf_arena arena;
static struct buffer record;
static struct buffer message;
static struct buffer run;
static struct buffer refusals;

static void free_all(void)
{
    protobuf_arena_free(&arena);
    buffer_free(&record);
    buffer_free(&message);
    buffer_free(&run);
    buffer_free(&refusals);
}

static void put_row(const char *name, const struct carpool_value *value)
{
    const size_t start = row_begin(&record);
    row_put_field(&record, text_of(name), value);
    row_end(&record, start);
}

static void put_header(enum carpool_kind kind, uint32_t item_count)
{
    const struct request request = {
        .tag = UINT64_MAX,
        .kind = kind,
        .timeout_ms = 300,
        .item_count = item_count,
        .pipeline = text_of("prices"),
        .traceparent = text_of("00-trace"),
        .producer = text_of(kind == CARPOOL_UPDATE ? "outbox" : ""),
        .job = text_of(kind >= CARPOOL_SUBMIT_JOB ? "report 7" : ""),
        .bypass_cache = kind == CARPOOL_QUERY,
    };
    request_put_header(&record, &request);
}

static enum carpool_status read_stream_request(struct carpool_text bytes)
{
    return protobuf_read_stream_request(&arena, bytes, &NO_ENVELOPE, &run, &refusals).status;
}

static void assert_run_is_the_record(void)
{
    struct carpool_text rest = buffer_text(&run);
    struct carpool_text first;
    ck_assert(wire_take_text(&rest, &first));
    ck_assert(text_equal(first, buffer_text(&record)));
    ck_assert_uint_eq(rest.size, 0);
}

static void assert_request_survives(void)
{
    ck_assert(protobuf_write_stream_request(&message, buffer_text(&record)));
    ck_assert_int_eq(read_stream_request(buffer_text(&message)), CARPOOL_OK);
    assert_run_is_the_record();
}

static void assert_answer_survives(enum carpool_kind kind)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    enum protobuf_notice notice = PROTOBUF_NO_NOTICE;
    ck_assert(answer_read(buffer_text(&record), &tag, &answer));
    const size_t start = protobuf_begin_stream_answer(&message, kind);
    protobuf_write_answer(&message, kind, tag, &answer);
    for (struct carpool_result result; carpool_results_next(&answer.results, &result);) {
        protobuf_write_result(&message, kind, &result);
    }
    protobuf_end_stream_answer(&message, start);
    ck_assert_int_eq(
        protobuf_read_stream_response(&arena, buffer_text(&message), &run, &notice).status,
        CARPOOL_OK);
    ck_assert_int_eq(notice, PROTOBUF_NO_NOTICE);
    assert_run_is_the_record();
}

START_TEST(a_key_keeps_its_value)
{
    put_header(CARPOOL_QUERY, 1);
    request_put_item(&record, &(struct request_item){0});
    put_row("", &VALUES[_i]);
    assert_request_survives();
}

START_TEST(a_write_keeps_its_op_and_options)
{
    const struct carpool_value time = {.type = CARPOOL_TEXT, .text = text_of("2020-01-01")};
    const struct request_item items[] = {
        {.op = _i},
        {.op = _i, .has_sequence = true},
        {.op = _i, .has_sequence = true, .sequence = CARPOOL_MAX_SEQUENCE},
        {.op = _i, .return_row = true, .has_expected = true, .expected = VALUES[1]},
        {.op = _i, .has_expected = true, .expected = time},
    };
    put_header(CARPOOL_UPDATE, COUNT_OF(items));
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        request_put_item(&record, &items[i]);
        put_row("id", &ONE);
    }
    assert_request_survives();
}

START_TEST(a_delay_keeps_zero_null_and_the_empty_partition_apart)
{
    put_header(CARPOOL_SET_MAX_DELAY, 1);
    request_put_item(&record, &(struct request_item){0});
    const size_t start = row_begin(&record);
    row_put_field(&record, text_of("delay_us"), &VALUES[_i % 2]);
    if (_i >= 2) {
        row_put_field(&record, text_of("partition"), &(struct carpool_value){.type = CARPOOL_TEXT});
    }
    row_end(&record, start);
    assert_request_survives();
}

static const struct {
    enum carpool_kind kind;
    uint32_t item_count;
} SHAPES[] = {
    {CARPOOL_DESCRIBE, 0},   {CARPOOL_EVICT, 0},       {CARPOOL_EVICT, 2},
    {CARPOOL_SUBMIT_JOB, 1}, {CARPOOL_LOOK_AT_JOB, 0}, {CARPOOL_WATCH_JOB, 0},
    {CARPOOL_CANCEL_JOB, 0},
};

START_TEST(the_other_kinds_survive)
{
    put_header(SHAPES[_i].kind, SHAPES[_i].item_count);
    for (uint32_t i = 0; i < SHAPES[_i].item_count; i++) {
        request_put_item(&record, &(struct request_item){0});
        put_row("id", &ONE);
    }
    assert_request_survives();
}

START_TEST(a_reservation_survives)
{
    const struct request request = {
        .kind = CARPOOL_RESERVE_SEQUENCES, .item_count = 1, .producer = TEXT("outbox")};
    request_put_header(&record, &request);
    request_put_item(&record, &(struct request_item){0});
    put_row("count", &ONE);
    assert_request_survives();
}

static const struct {
    const char *state;
    struct carpool_value position;
    struct carpool_value result;
    struct carpool_value error;
} TICKETS[] = {
    {"queued", .position = {.type = CARPOOL_INTEGER}},
    {.state = "running"},
    {"done", .result = {CARPOOL_JSON, .text = TEXT("null")}},
    {"failed", .error = {CARPOOL_TEXT, .text = TEXT("")}},
    {.state = "cancelled"},
    {.state = "abandoned"},
};

START_TEST(a_ticket_keeps_zero_and_nothing_apart)
{
    answer_put_header(&record, 7, &(struct carpool_answer){.result_count = 1});
    const size_t start = answer_begin_result(&record, &FINE);
    const size_t row = row_begin(&record);
    row_put_field(&record, text_of("state"),
                  &(struct carpool_value){CARPOOL_TEXT, .text = text_of(TICKETS[_i].state)});
    row_put_field(&record, text_of("position"), &TICKETS[_i].position);
    row_put_field(&record, text_of("result"), &TICKETS[_i].result);
    row_put_field(&record, text_of("error"), &TICKETS[_i].error);
    row_end(&record, row);
    answer_end_result(&record, start);
    assert_answer_survives(CARPOOL_LOOK_AT_JOB);
}

/* At each of these a size needs one more byte; nesting brings four sizes across it in turn. */
static const size_t SIZE_STEPS[] = {1 << 7, 1 << 14, 1 << 21};

START_TEST(sizes_grow_their_prefix)
{
    char *bytes = calloc(1, SIZE_STEPS[_i]);
    for (size_t size = SIZE_STEPS[_i] - 32; size <= SIZE_STEPS[_i]; size++) {
        answer_put_header(&record, 1, &(struct carpool_answer){.result_count = 1});
        const size_t start = answer_begin_result(&record, &FINE);
        put_row("x", &(struct carpool_value){.type = CARPOOL_BYTES, .text = {bytes, size}});
        answer_end_result(&record, start);
        assert_answer_survives(CARPOOL_QUERY);
        free_all();
    }
    free(bytes);
}

START_TEST(results_keep_their_outcome_and_rows)
{
    const struct carpool_outcome outcome = {_i, text_of("why"), text_of("id"), text_of("23505")};
    const struct carpool_answer header = {.bare = _i % 2, .many = _i % 3, .result_count = 2};
    answer_put_header(&record, 7, &header);
    answer_put_result(&record, &(struct carpool_result){.outcome = outcome});
    const size_t start = answer_begin_result(&record, &FINE);
    for (size_t i = 0; i < COUNT_OF(VALUES); i++) {
        put_row("value", &VALUES[i]);
    }
    answer_end_result(&record, start);
    assert_answer_survives(CARPOOL_UPDATE);
}

START_TEST(a_failed_call_keeps_its_status)
{
    const struct carpool_answer denied = {
        .outcome = {CARPOOL_DENIED, TEXT("no token"), .sqlstate = TEXT("28000")},
        .many = _i == CARPOOL_DESCRIBE,
    };
    answer_put_header(&record, 7, &denied);
    assert_answer_survives(_i);
}

static const char *const PIPELINE_NAMES[] = {
    "name",
    "kind",
    "source",
    "readable",
    "writable",
    "bare",
    "many",
    "batch_size",
    "max_concurrency",
    "capacity",
    "timeout_ms",
    "max_delay_us",
    "partitions",
    "when_full",
    "jobs",
    "cache",
    "cache_invalidate",
    "cache_live",
    "cache_ttl_ms",
    "cache_hits",
    "cache_misses",
    "cache_evictions",
    "cache_entries",
    "cache_bytes",
    "feed_lag_us",
    "batch_mode",
    "stepwise_because",
    "serial",
};
static const char *const FIELD_NAMES[] = {
    "name",   "type",     "sql_type",    "key", "version", "partition", "input",
    "output", "nullable", "has_default", "min", "max",     "example",
};

/* `types` has a letter for each name: text, boolean, integer, decimal or null. */
static void put_properties(const char *const *names, const char *types)
{
    const size_t start = row_begin(&record);
    for (size_t i = 0; types[i] != '\0'; i++) {
        static const char letters[CARPOOL_TYPE_COUNT] = "nibdt";
        const struct carpool_value value = {
            .type = (enum carpool_type)(strchr(letters, types[i]) - letters),
            .integer = (int64_t)(types[i] == 'b' ? i % 2 : i),
            .text = text_of(names[i]),
        };
        row_put_field(&record, text_of(names[i]), &value);
    }
    row_end(&record, start);
}

START_TEST(a_description_survives)
{
    answer_put_header(&record, 7, &(struct carpool_answer){.many = true, .result_count = 1});
    const size_t start = answer_begin_result(&record, &FINE);
    put_properties(PIPELINE_NAMES, "tttbbbbiiiiiitbttbiiiiiiittb");
    put_properties(FIELD_NAMES, "tttbbbbbbbdnt");
    put_properties(FIELD_NAMES, "tttbbbbbbbndt");
    answer_end_result(&record, start);
    assert_answer_survives(CARPOOL_DESCRIBE);
}

/* The second round reads both notices, laid end to end. */
START_TEST(closing_is_heard)
{
    for (enum protobuf_notice given = PROTOBUF_AGED; given <= PROTOBUF_STOPPING; given++) {
        enum protobuf_notice notice = PROTOBUF_NO_NOTICE;
        protobuf_write_stream_notice(&message, given);
        ck_assert_int_eq(
            protobuf_read_stream_response(&arena, buffer_text(&message), &run, &notice).status,
            CARPOOL_OK);
        ck_assert_int_eq(notice, given);
    }
}

static const struct {
    uint32_t own_ms;
    uint32_t envelope_ms;
    uint32_t expected_ms;
} TIMEOUTS[] = {{0, 0, 0}, {5, 0, 5}, {0, 9, 9}, {5, 9, 5}, {9, 5, 5}};

START_TEST(the_envelope_fills_in_and_the_shorter_timeout_counts)
{
    const char bytes[] = {3 << 3, (char)TIMEOUTS[_i].own_ms};
    const struct protobuf_envelope envelope = {TIMEOUTS[_i].envelope_ms, text_of("00-outer")};
    const struct carpool_outcome outcome = protobuf_read_request(
        &arena, CARPOOL_QUERY, (struct carpool_text){bytes, sizeof bytes}, &envelope, &record);
    ck_assert_int_eq(outcome.status, CARPOOL_OK);
    struct request request;
    ck_assert(request_read(buffer_text(&record), &request));
    ck_assert_uint_eq(request.timeout_ms, TIMEOUTS[_i].expected_ms);
    ck_assert(text_is(request.traceparent, "00-outer"));
}

START_TEST(a_field_with_no_value_fails_only_its_request)
{
    /* queries { tag: 9 keys { fields {} } }, then the same with is_null: false. */
    buffer_append(&message, "\x1a\x06\x10\x09\x2a\x02\x0a\x00", 8);
    buffer_append(&message, "\x1a\x08\x10\x09\x2a\x04\x0a\x02\x40\x00", 10);
    put_header(CARPOOL_QUERY, 0);
    assert_request_survives();

    struct carpool_text rest = buffer_text(&refusals);
    for (int i = 0; i < 2; i++) {
        struct carpool_text refusal;
        struct request request;
        ck_assert(wire_take_text(&rest, &refusal) && request_read(refusal, &request));
        ck_assert_uint_eq(request.tag, 9);
        ck_assert_int_eq(request.kind, CARPOOL_QUERY);
    }
}

START_TEST(whatever_is_cut_short_is_refused)
{
    put_header(CARPOOL_UPDATE, 1);
    request_put_item(&record, &(struct request_item){.has_expected = true, .expected = ONE});
    put_row("id", &ONE);
    for (size_t size = 0; size < record.size; size++) {
        ck_assert(
            !protobuf_write_stream_request(&message, (struct carpool_text){record.data, size}));
        ck_assert_uint_eq(message.size, 0);
    }
    ck_assert(protobuf_write_stream_request(&message, buffer_text(&record)));
    for (size_t size = 1; size < message.size; size++) {
        ck_assert_int_eq(read_stream_request((struct carpool_text){message.data, size}),
                         CARPOOL_INVALID);
        ck_assert_uint_eq(run.size, 0);
    }
}

START_TEST(the_densest_legal_request_fits)
{
    static const char letters[] = "abcdefghijklmnopqrstuvw";
    put_header(CARPOOL_UPDATE, CARPOOL_MAX_ITEMS);
    for (int i = 0; i < CARPOOL_MAX_ITEMS; i++) {
        request_put_item(&record, &(struct request_item){0});
        const size_t start = row_begin(&record);
        for (const char *name = letters; *name != '\0'; name++) {
            row_put_field(&record, (struct carpool_text){name, 1}, &ONE);
        }
        row_end(&record, start);
    }
    assert_request_survives();
    ck_assert_uint_le(message.size, CARPOOL_MAX_REQUEST_BYTES);
    ck_assert_uint_gt(message.size, CARPOOL_MAX_REQUEST_BYTES - 7 * CARPOOL_MAX_ITEMS);
}

START_TEST(millions_of_empty_parts_are_too_large_and_the_arena_recovers)
{
    while (message.size < CARPOOL_MAX_REQUEST_BYTES) {
        buffer_append(&message, "\x1a\x00", 2);
    }
    ck_assert_int_eq(read_stream_request(buffer_text(&message)), CARPOOL_TOO_LARGE);
    buffer_clear(&message);
    put_header(CARPOOL_QUERY, 0);
    assert_request_survives();
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("protobuf");
    tcase_add_checked_fixture(cases, NULL, free_all);
    tcase_set_timeout(cases, 120);
    tcase_add_loop_test(cases, a_key_keeps_its_value, 0, COUNT_OF(VALUES));
    tcase_add_loop_test(cases, a_write_keeps_its_op_and_options, 0, CARPOOL_OP_COUNT);
    tcase_add_loop_test(cases, a_delay_keeps_zero_null_and_the_empty_partition_apart, 0, 4);
    tcase_add_loop_test(cases, the_other_kinds_survive, 0, COUNT_OF(SHAPES));
    tcase_add_test(cases, a_reservation_survives);
    tcase_add_loop_test(cases, a_ticket_keeps_zero_and_nothing_apart, 0, COUNT_OF(TICKETS));
    tcase_add_loop_test(cases, sizes_grow_their_prefix, 0, COUNT_OF(SIZE_STEPS));
    tcase_add_loop_test(cases, results_keep_their_outcome_and_rows, 0, CARPOOL_STATUS_COUNT);
    tcase_add_loop_test(cases, a_failed_call_keeps_its_status, 0, CARPOOL_KIND_COUNT);
    tcase_add_test(cases, a_description_survives);
    tcase_add_test(cases, closing_is_heard);
    tcase_add_loop_test(cases, the_envelope_fills_in_and_the_shorter_timeout_counts, 0,
                        COUNT_OF(TIMEOUTS));
    tcase_add_test(cases, a_field_with_no_value_fails_only_its_request);
    tcase_add_test(cases, whatever_is_cut_short_is_refused);
    tcase_add_test(cases, the_densest_legal_request_fits);
    tcase_add_test(cases, millions_of_empty_parts_are_too_large_and_the_arena_recovers);

    Suite *suite = suite_create("protobuf");
    suite_add_tcase(suite, cases);
    return suite;
}
