/* The flat encoding of rows, requests and answers. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "proto/record/record.h"
#include "tests/unit/suite.h"

#define TEXT(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

static const uint64_t sample_tag = 0xfedcba9876543210;
static const unsigned rubbish_seed = 20240229;

static const struct carpool_field sample_fields[] = {
    {TEXT(""), {CARPOOL_INTEGER, INT64_MIN, {0}}},
    {TEXT("largest"), {CARPOOL_INTEGER, INT64_MAX, {0}}},
    {TEXT("null"), {CARPOOL_NULL, 0, {0}}},
    {TEXT("yes"), {CARPOOL_BOOLEAN, 1, {0}}},
    {TEXT("price"), {CARPOOL_DECIMAL, 0, TEXT("17.90")}},
    {TEXT("empty"), {CARPOOL_TEXT, 0, {0}}},
    {TEXT("größe"), {CARPOOL_TEXT, 0, TEXT("très grand")}},
    {TEXT("bytes"), {CARPOOL_BYTES, 0, TEXT("\0\xff\0")}},
    {TEXT("json"), {CARPOOL_JSON, 0, TEXT("{\"a\": [1, null]}")}},
};

static const struct request_item sample_items[] = {
    {.op = CARPOOL_UPSERT},
    {.op = CARPOOL_INSERT, .return_row = true},
    {.op = CARPOOL_MERGE, .has_expected = true, .expected = {CARPOOL_INTEGER, -3, {0}}},
    {.op = CARPOOL_REPLACE, .has_expected = true, .expected = {CARPOOL_NULL, 0, {0}}},
    {.op = CARPOOL_DELETE,
     .return_row = true,
     .has_expected = true,
     .expected = {CARPOOL_TEXT, 0, TEXT("2020-02-20")}},
};

static const struct request sample_request = {
    .tag = sample_tag,
    .kind = CARPOOL_UPDATE,
    .timeout_ms = UINT32_MAX,
    .item_count = COUNT_OF(sample_items),
    .pipeline = TEXT("prices"),
    .traceparent = TEXT("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"),
};

/* The result at index i has i rows. */
static const struct carpool_outcome sample_outcomes[] = {
    {CARPOOL_INVALID, TEXT("too small"), TEXT("price"), TEXT("23514")},
    {.status = CARPOOL_OK},
    {.status = CARPOOL_INTERNAL, .sqlstate = TEXT("XX000")},
};

/* The linker sends realloc here, so that a test can make one call of it fail. */
static int reallocs_until_failure = -1;

void *__real_realloc(void *memory, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__wrap_realloc(void *memory, size_t size)
{
    return reallocs_until_failure-- == 0 ? NULL : __real_realloc(memory, size);
}

static void put_sample_row(struct buffer *out)
{
    const size_t start = row_begin(out);
    for (size_t i = 0; i < COUNT_OF(sample_fields); i++) {
        row_put_field(out, sample_fields[i].name, &sample_fields[i].value);
    }
    row_end(out, start);
}

static void put_sample_request(struct buffer *out)
{
    const size_t start = out->size;
    struct request uncounted = sample_request;
    uncounted.item_count = 0;
    request_put_header(out, &uncounted);
    for (size_t i = 0; i < COUNT_OF(sample_items); i++) {
        request_put_item(out, &sample_items[i]);
        put_sample_row(out);
    }
    request_set_item_count(out, start, sample_request.item_count);
}

static void put_sample_answer(struct buffer *out)
{
    const struct carpool_answer answer = {.many = true, .result_count = COUNT_OF(sample_outcomes)};
    answer_put_header(out, sample_tag, &answer);
    for (size_t i = 0; i < COUNT_OF(sample_outcomes); i++) {
        const size_t start = answer_begin_result(out, &sample_outcomes[i]);
        for (size_t row = 0; row < i; row++) {
            put_sample_row(out);
        }
        answer_end_result(out, start);
    }
}

static void assert_text(struct carpool_text got, struct carpool_text wanted)
{
    ck_assert_uint_eq(got.size, wanted.size);
    ck_assert(wanted.size == 0 || (got.data != NULL && text_equal(got, wanted)));
}

static void assert_value(const struct carpool_value *got, const struct carpool_value *wanted)
{
    ck_assert_int_eq(got->type, wanted->type);
    ck_assert_int_eq(got->integer, wanted->integer);
    assert_text(got->text, wanted->text);
}

static void assert_outcome(const struct carpool_outcome *got, const struct carpool_outcome *wanted)
{
    ck_assert_int_eq(got->status, wanted->status);
    assert_text(got->message, wanted->message);
    assert_text(got->field, wanted->field);
    assert_text(got->sqlstate, wanted->sqlstate);
}

static void assert_sample_row(struct carpool_row row)
{
    struct carpool_field field;
    for (size_t i = 0; i < COUNT_OF(sample_fields); i++) {
        ck_assert(carpool_row_next(&row, &field));
        assert_text(field.name, sample_fields[i].name);
        assert_value(&field.value, &sample_fields[i].value);
    }
    ck_assert_uint_eq(row.size, 0);
    ck_assert(!carpool_row_next(&row, &field));
}

static void assert_sample_items(struct carpool_text items)
{
    struct request_item item;
    for (size_t i = 0; i < COUNT_OF(sample_items); i++) {
        ck_assert(request_next_item(&items, &item));
        ck_assert_int_eq(item.op, sample_items[i].op);
        ck_assert_int_eq(item.return_row, sample_items[i].return_row);
        ck_assert_int_eq(item.has_expected, sample_items[i].has_expected);
        if (item.has_expected) {
            assert_value(&item.expected, &sample_items[i].expected);
        }
        assert_sample_row(item.row);
    }
    ck_assert_uint_eq(items.size, 0);
}

static void assert_sample_request(struct carpool_text record)
{
    struct request request;
    ck_assert(request_read(record, &request));
    ck_assert_uint_eq(request.tag, sample_tag);
    ck_assert_int_eq(request.kind, sample_request.kind);
    ck_assert_uint_eq(request.timeout_ms, sample_request.timeout_ms);
    ck_assert_uint_eq(request.item_count, sample_request.item_count);
    assert_text(request.pipeline, sample_request.pipeline);
    assert_text(request.traceparent, sample_request.traceparent);
    assert_sample_items(request.items);
}

static void assert_sample_answer(struct carpool_text record)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    ck_assert(answer_read(record, &tag, &answer));
    ck_assert_uint_eq(tag, sample_tag);
    ck_assert(answer.outcome.status == CARPOOL_OK && answer.many && !answer.bare);
    ck_assert_uint_eq(answer.result_count, COUNT_OF(sample_outcomes));
    for (size_t i = 0; i < COUNT_OF(sample_outcomes); i++) {
        struct carpool_result result;
        ck_assert(carpool_results_next(&answer.results, &result));
        assert_outcome(&result.outcome, &sample_outcomes[i]);
        size_t rows = 0;
        for (struct carpool_row row; carpool_rows_next(&result.rows, &row); rows++) {
            assert_sample_row(row);
        }
        ck_assert_uint_eq(rows, i);
    }
    ck_assert_uint_eq(answer.results.size, 0);
}

/* Each walk_ function reads all that it can, and is true if that was whole. Whatever the bytes,
 * what the readers hand out must lie within the record, and their enums must be in range. */

static void assert_within(struct carpool_text record, struct carpool_text part)
{
    const uintptr_t offset = (uintptr_t)part.data - (uintptr_t)record.data;
    if (part.size > 0 && (offset > record.size || part.size > record.size - offset)) {
        ck_abort_msg("a text lies outside its record (seed %u)", rubbish_seed);
    }
}

static void walk_value(struct carpool_text record, const struct carpool_value *value)
{
    if (value->type >= CARPOOL_TYPE_COUNT) {
        ck_abort_msg("type %d was let through (seed %u)", value->type, rubbish_seed);
    }
    assert_within(record, value->text);
}

static void walk_outcome(struct carpool_text record, const struct carpool_outcome *outcome)
{
    if (outcome->status >= CARPOOL_STATUS_COUNT) {
        ck_abort_msg("status %d was let through (seed %u)", outcome->status, rubbish_seed);
    }
    assert_within(record, outcome->message);
    assert_within(record, outcome->field);
    assert_within(record, outcome->sqlstate);
}

static bool walk_row(struct carpool_text record, struct carpool_row row)
{
    for (struct carpool_field field; carpool_row_next(&row, &field);) {
        assert_within(record, field.name);
        walk_value(record, &field.value);
    }
    return row.size == 0;
}

static bool walk_rows(struct carpool_text record, struct carpool_rows rows)
{
    for (struct carpool_row row; carpool_rows_next(&rows, &row);) {
        if (!walk_row(record, row)) {
            return false;
        }
    }
    return rows.size == 0;
}

static bool walk_request(struct carpool_text record)
{
    struct request request;
    if (!request_read(record, &request)) {
        return false;
    }
    assert_within(record, request.pipeline);
    assert_within(record, request.traceparent);
    for (uint32_t i = 0; i < request.item_count; i++) {
        struct request_item item = {0};
        if (!request_next_item(&request.items, &item) || !walk_row(record, item.row)) {
            return false;
        }
        walk_value(record, &item.expected);
    }
    return request.items.size == 0;
}

static bool walk_answer(struct carpool_text record)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    if (!answer_read(record, &tag, &answer)) {
        return false;
    }
    walk_outcome(record, &answer.outcome);
    for (uint32_t i = 0; i < answer.result_count; i++) {
        struct carpool_result result;
        if (!carpool_results_next(&answer.results, &result) || !walk_rows(record, result.rows)) {
            return false;
        }
        walk_outcome(record, &result.outcome);
    }
    return answer.results.size == 0;
}

static const struct form {
    void (*put_sample)(struct buffer *out);
    void (*assert_sample)(struct carpool_text record);
    bool (*walk)(struct carpool_text record);
} forms[] = {
    {put_sample_request, assert_sample_request, walk_request},
    {put_sample_answer, assert_sample_answer, walk_answer},
};

/* A copy with nothing after it, so that AddressSanitizer sees a read past its end. */
static char *exact_copy(const struct buffer *record, size_t size)
{
    char *copy = malloc(size);
    return copy == NULL ? NULL : memcpy(copy, record->data, size);
}

START_TEST(a_record_reads_back_as_written_wherever_it_starts)
{
    for (size_t offset = 0; offset < 8; offset++) {
        struct buffer out = {0};
        buffer_append(&out, "earlier", offset);
        forms[_i].put_sample(&out);
        forms[_i].assert_sample((struct carpool_text){out.data + offset, out.size - offset});
        buffer_free(&out);
    }
}

START_TEST(every_truncation_is_noticed)
{
    struct buffer out = {0};
    forms[_i].put_sample(&out);
    ck_assert(!forms[_i].walk((struct carpool_text){0}));
    for (size_t size = 1; size <= out.size; size++) {
        char *cut = exact_copy(&out, size);
        const bool is_whole = forms[_i].walk((struct carpool_text){cut, size});
        ck_assert_msg(is_whole == (size == out.size), "misread at %zu bytes", size);
        free(cut);
    }
    buffer_free(&out);
}

START_TEST(rubbish_never_leads_a_reader_out_of_the_record)
{
    unsigned seed = rubbish_seed;
    size_t verdicts[2] = {0};
    struct buffer out = {0};
    forms[_i].put_sample(&out);
    for (int round = 0; round < 20000; round++) {
        char *record = exact_copy(&out, out.size);
        for (int changes = 1 << round % 10; changes > 0; changes--) {
            record[rand_r(&seed) % out.size] = (char)rand_r(&seed);
        }
        verdicts[forms[_i].walk((struct carpool_text){record, out.size})]++;
        free(record);
    }
    ck_assert(verdicts[false] > 0 && verdicts[true] > 0);
    buffer_free(&out);
}

START_TEST(a_failed_allocation_is_remembered_until_the_buffer_is_cleared)
{
    int failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        struct buffer out = {0};
        reallocs_until_failure = failures;
        forms[_i].put_sample(&out);
        has_failed = reallocs_until_failure < 0;
        reallocs_until_failure = -1;
        ck_assert_int_eq(out.failed, has_failed);
        buffer_clear(&out);
        forms[_i].put_sample(&out);
        ck_assert(!out.failed);
        forms[_i].assert_sample(buffer_text(&out));
        buffer_free(&out);
    }
    ck_assert_int_ge(failures, 2);
}

START_TEST(a_size_that_overflows_fails_the_buffer)
{
    struct buffer out = {0};
    buffer_append_string(&out, "kept");
    ck_assert_ptr_null(buffer_extend(&out, SIZE_MAX - (size_t)_i));
    ck_assert(out.failed);
    assert_text(buffer_text(&out), text_of("kept"));
    buffer_free(&out);
}

/* The header is spelled out, so that a change of layout shows here. */
START_TEST(unknown_extensions_are_skipped)
{
    struct buffer out = {0};
    buffer_append(&out, &sample_request.tag, sizeof(uint64_t));
    buffer_append(&out, &sample_request.item_count, sizeof(uint32_t));
    buffer_append(&out, &sample_request.timeout_ms, sizeof(uint32_t));
    wire_put_byte(&out, CARPOOL_UPDATE);
    wire_put_byte(&out, 3);
    wire_put_name(&out, sample_request.pipeline);
    wire_put_byte(&out, 200);
    wire_put_text(&out, text_of("from a later client"));
    wire_put_byte(&out, 1);
    wire_put_text(&out, sample_request.traceparent);
    wire_put_byte(&out, 0);
    wire_put_text(&out, text_of(""));
    for (size_t i = 0; i < COUNT_OF(sample_items); i++) {
        request_put_item(&out, &sample_items[i]);
        put_sample_row(&out);
    }
    assert_sample_request(buffer_text(&out));
    buffer_free(&out);
}

START_TEST(a_broken_request_keeps_its_tag_for_the_answer)
{
    struct buffer out = {0};
    struct request request;
    request_put_header(&out, &sample_request);
    ck_assert(!request_read((struct carpool_text){out.data, out.size - 1}, &request));
    ck_assert_uint_eq(request.tag, sample_tag);
    buffer_free(&out);
}

START_TEST(an_unknown_op_does_not_wrap_round_to_a_known_one)
{
    struct buffer out = {0};
    struct request_item item = {.op = 256 + CARPOOL_DELETE};
    request_put_item(&out, &item);
    put_sample_row(&out);
    struct carpool_text items = buffer_text(&out);
    ck_assert(request_next_item(&items, &item));
    ck_assert_int_ge(item.op, CARPOOL_OP_COUNT);
    buffer_free(&out);
}

START_TEST(a_failed_call_has_its_status_and_message_and_no_results)
{
    struct buffer out = {0};
    uint64_t tag = 0;
    struct carpool_answer answer;
    answer_put_failure(&out, sample_tag, _i, "why");
    ck_assert(answer_read(buffer_text(&out), &tag, &answer));
    assert_outcome(&answer.outcome,
                   &(struct carpool_outcome){.status = _i, .message = TEXT("why")});
    ck_assert(tag == sample_tag && answer.result_count == 0 && answer.results.size == 0);
    buffer_free(&out);
}

START_TEST(copying_results_gives_the_same_bytes)
{
    struct buffer original = {0};
    struct buffer copy = {0};
    uint64_t tag = 0;
    struct carpool_answer answer;
    put_sample_answer(&original);
    ck_assert(answer_read(buffer_text(&original), &tag, &answer));
    answer_put_header(&copy, tag, &answer);
    for (struct carpool_result result; carpool_results_next(&answer.results, &result);) {
        answer_put_result(&copy, &result);
    }
    assert_text(buffer_text(&copy), buffer_text(&original));
    buffer_free(&original);
    buffer_free(&copy);
}

START_TEST(a_field_is_found_by_its_whole_name_past_an_overlong_one)
{
    static const char overlong[300] = "price";
    struct buffer out = {0};
    struct carpool_value value;
    row_put_field(&out, (struct carpool_text){overlong, sizeof overlong}, &sample_fields[0].value);
    row_put_field(&out, text_of("price"), &sample_fields[1].value);
    const struct carpool_row row = {out.data, out.size};
    ck_assert(carpool_row_find(row, "price", &value));
    assert_value(&value, &sample_fields[1].value);
    ck_assert(!carpool_row_find(row, "pric", &value));
    ck_assert(!carpool_row_find(row, "prices", &value));
    buffer_free(&out);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("record");
    TCase *cases = tcase_create("record");
    const int form_count = COUNT_OF(forms);
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_record_reads_back_as_written_wherever_it_starts, 0, form_count);
    tcase_add_loop_test(cases, every_truncation_is_noticed, 0, form_count);
    tcase_add_loop_test(cases, rubbish_never_leads_a_reader_out_of_the_record, 0, form_count);
    tcase_add_loop_test(cases, a_failed_allocation_is_remembered_until_the_buffer_is_cleared, 0,
                        form_count);
    tcase_add_loop_test(cases, a_size_that_overflows_fails_the_buffer, 0, 5);
    tcase_add_test(cases, unknown_extensions_are_skipped);
    tcase_add_test(cases, a_broken_request_keeps_its_tag_for_the_answer);
    tcase_add_test(cases, an_unknown_op_does_not_wrap_round_to_a_known_one);
    tcase_add_loop_test(cases, a_failed_call_has_its_status_and_message_and_no_results,
                        CARPOOL_NOT_FOUND, CARPOOL_STATUS_COUNT);
    tcase_add_test(cases, copying_results_gives_the_same_bytes);
    tcase_add_test(cases, a_field_is_found_by_its_whole_name_past_an_overlong_one);
    suite_add_tcase(suite, cases);
    return suite;
}
