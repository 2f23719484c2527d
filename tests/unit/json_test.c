#include <stdio.h>

#include "proto/base/text.h"
#include "proto/json/read.h"
#include "proto/json/write.h"
#include "tests/unit/suite.h"

static struct buffer items;
static struct buffer out;

static void free_buffers(void)
{
    buffer_free(&items);
    buffer_free(&out);
}

/* Each field as name=<first letter of its type>value, and a bar after each item. */
static const char *spell_items(void)
{
    static const char type_letters[] = "nibdtyj";
    struct carpool_text rest = buffer_text(&items);
    struct request_item item;
    while (request_next_item(&rest, &item)) {
        struct carpool_field field;
        while (carpool_row_next(&item.row, &field)) {
            buffer_printf(&out, "%.*s=%c", TEXT_ARGS(field.name), type_letters[field.value.type]);
            json_put_value(&out, &field.value);
            buffer_append_string(&out, " ");
        }
        buffer_append_string(&out, "|");
    }
    ck_assert_uint_eq(rest.size, 0);
    return buffer_string(&out);
}

static const struct {
    enum json_shape shape;
    const char *json;
    const char *items;
} accepted[] = {
    {JSON_WRITE, "{\"a\":1,\"b\":17.90,\"c\":null}", "a=i1 b=d17.90 c=nnull |"},
    {JSON_WRITE, "{\"a\":true,\"b\":false,\"c\":\"\"}", "a=btrue b=bfalse c=t\"\" |"},
    {JSON_WRITE, "\xEF\xBB\xBF\r\n{\"a\":\r\n1}\r\n\r\n", "a=i1 |"},
    {JSON_WRITE, "{\"a\":1,\"a\":2}", "a=i1 a=i2 |"},
    {JSON_WRITE, "{\"\\u00e9\":\"\\n\"}", "é=t\"\\n\" |"},
    {JSON_WRITE, "{\"a\": {\"\": [1.10,\n\"\\u00e9]\"]} ,\"b\":[]}",
     "a=j{\"\": [1.10,\"\\u00e9]\"]} b=j[] |"},
    {JSON_WRITES, "[{\"a\":[1]},{},{\"b\":2}]", "a=j[1] ||b=i2 |"},
    {JSON_WRITES, "[]", ""},
    {JSON_KEY, "42", "=i42 |"},
    {JSON_KEY, "[1,\"x\"]", "=i1 =t\"x\" |"},
    {JSON_KEYS, "[{\"a\":1},[2,[3]],4]", "a=i1 |=i2 =j[3] |=i4 |"},
    {JSON_KEYS, "[9223372036854775807,-9223372036854775808]",
     "=i9223372036854775807 |=i-9223372036854775808 |"},
    {JSON_KEYS, "[9223372036854775808,-9223372036854775809]",
     "=d9223372036854775808 |=d-9223372036854775809 |"},
    {JSON_KEYS, "[1e400,-0,1.0]", "=d1e400 |=d-0 |=d1.0 |"},
    {JSON_KEYS, "[\"\\uD83D\\ude00\",\"\\\\ud800\"]", "=t\"😀\" |=t\"\\\\ud800\" |"},
    {JSON_KEYS, "[\"a\\u0000b\",\"\\ud7ff\"]", "=t\"a\\u0000b\" |=t\"\xED\x9F\xBF\" |"},
};

START_TEST(reading_keeps_every_digit_and_character)
{
    struct json_reading reading = {.shape = accepted[_i].shape};
    ck_assert_msg(json_read_items(&reading, text_of(accepted[_i].json), &items), "%s",
                  reading.message);
    ck_assert_str_eq(spell_items(), accepted[_i].items);
}

static const struct {
    enum json_shape shape;
    const char *json;
    const char *message;
} refused[] = {
    {JSON_WRITE, "", "premature EOF (line 1, column 1)"},
    {JSON_WRITE, "{\"a\":1", "premature EOF (line 1, column 7)"},
    {JSON_WRITE, "{\"a\":1,\n\"é\":}", "(line 2, column 5)"},
    {JSON_WRITE, "{} {}", "trailing garbage"},
    {JSON_WRITE, "{} \"never closed", "trailing garbage"},
    {JSON_KEY, "\"a\"\"", "trailing garbage"},
    {JSON_WRITE, "{\"a\":NaN}", "broken JSON"},
    {JSON_WRITE, "{\"a\":01}", "broken JSON"},
    {JSON_WRITE, "{\"\":1}", "name is empty"},
    {JSON_WRITE, "[{}]", "expected a JSON object"},
    {JSON_WRITES, "7", "expected a JSON object"},
    {JSON_WRITES, "[{},7]", "array of objects (line 1, column 5)"},
    {JSON_WRITES, "[[]]", "array of objects"},
    {JSON_KEYS, "{\"a\":1}", "array of keys"},
    {JSON_KEYS, "\"a\"", "array of keys"},
    {JSON_KEYS, "[\"\xC0\xAF\"]", "not valid UTF-8 (line 1, column 3)"},
    {JSON_KEYS, "[\"\xED\xA0\x80\"]", "not valid UTF-8"},
    {JSON_KEYS, "[\"\\ud800\"]", "surrogate"},
    {JSON_KEYS, "[\"\\udc00\"]", "surrogate"},
    {JSON_KEYS, "[\"\\ud800\\u0041\"]", "surrogate"},
    {JSON_KEYS, "[[{\"a\":\"\\uDBFFx\"}]]", "surrogate"},
    {JSON_KEYS, "[\"\\", "broken JSON"},
};

START_TEST(refusal_names_cause_and_place_and_writes_nothing)
{
    struct json_reading reading = {.shape = refused[_i].shape};
    buffer_append_string(&items, "kept");
    ck_assert(!json_read_items(&reading, text_of(refused[_i].json), &items));
    ck_assert_int_eq(reading.status, CARPOOL_INVALID);
    ck_assert_msg(strstr(reading.message, refused[_i].message), "%s", reading.message);
    ck_assert_str_eq(buffer_string(&items), "kept");
}

static void repeat(const char *piece, int count)
{
    for (int i = 0; i < count; i++) {
        buffer_append_string(&out, piece);
    }
}

/* Reads `out`, which is at a limit if `excess` is 0, and else past it. */
static void assert_limit_holds(enum json_shape shape, int excess)
{
    struct json_reading reading = {.shape = shape};
    ck_assert_int_eq(json_read_items(&reading, buffer_text(&out), &items), excess == 0);
    ck_assert_int_eq(reading.status, excess == 0 ? CARPOOL_OK : CARPOOL_TOO_LARGE);
}

START_TEST(a_value_may_be_as_deep_as_the_limit)
{
    buffer_append_string(&out, "[{\"a\":");
    repeat("[", CARPOOL_MAX_JSON_DEPTH + _i);
    repeat("]", CARPOOL_MAX_JSON_DEPTH + _i);
    buffer_append_string(&out, "}]");
    assert_limit_holds(JSON_WRITES, _i);
}

START_TEST(a_list_may_be_as_long_as_the_limit)
{
    buffer_append_string(&out, "[1");
    repeat(",1", CARPOOL_MAX_ITEMS - 1 + _i);
    buffer_append_string(&out, "]");
    assert_limit_holds(JSON_KEYS, _i);
}

START_TEST(leading_fields_start_every_item)
{
    struct buffer key = {0};
    row_put_field(&key, text_of(""), &(struct carpool_value){CARPOOL_INTEGER, .integer = 7});
    struct json_reading reading = {.shape = JSON_WRITES, .leading = {key.data, key.size}};
    ck_assert(json_read_items(&reading, text_of("[{\"a\":1},{}]"), &items));
    ck_assert(reading.is_list);
    ck_assert_uint_eq(reading.item_count, 2);
    ck_assert_str_eq(spell_items(), "=i7 a=i1 |=i7 |");
    buffer_free(&key);
}

static const struct {
    enum carpool_type type;
    const char *text;
    const char *json;
} values[] = {
    {CARPOOL_DECIMAL, "NaN", "\"NaN\""},
    {CARPOOL_DECIMAL, "-Infinity", "\"-Infinity\""},
    {CARPOOL_DECIMAL, "1e+20", "1e+20"},
    {CARPOOL_DECIMAL, "007", "7"},
    {CARPOOL_DECIMAL, "-00.50", "-0.50"},
    {CARPOOL_DECIMAL, "00", "0"},
    {CARPOOL_DECIMAL, "-0", "-0"},
    {CARPOOL_DECIMAL, " +.5 ", "0.5"},
    {CARPOOL_DECIMAL, "5.", "5"},
    {CARPOOL_DECIMAL, "5.E-03", "5E-03"},
    {CARPOOL_BYTES, "", "\"\""},
    {CARPOOL_BYTES, "\xFB\xFF", "\"+/8=\""},
    {CARPOOL_TEXT, "\"\\\x1F\t", "\"\\\"\\\\\\u001f\\t\""},
    {CARPOOL_TEXT, "x\xFFy\xC3", "\"x\uFFFDy\uFFFD\""},
    {CARPOOL_JSON, "{\r\n\t \"a \\n\": 1\n}", "{\"a \\n\": 1}"},
};

START_TEST(any_value_is_written_as_one_line_of_json)
{
    json_put_value(&out, &(struct carpool_value){values[_i].type, 0, text_of(values[_i].text)});
    ck_assert_str_eq(buffer_string(&out), values[_i].json);
}

START_TEST(an_escape_is_found_anywhere_in_a_long_string)
{
    static const char *const escapes[][2] = {{"\"", "\\\""}, {"\\", "\\\\"}, {"\x1F", "\\u001f"}};
    const int before = _i / (int)COUNT_OF(escapes);
    const char *const *escape = escapes[_i % COUNT_OF(escapes)];
    char text[128];
    char json[128];
    (void)snprintf(text, sizeof text, "%*s%s%*sé", before, "", escape[0], 40 - before, "");
    (void)snprintf(json, sizeof json, "\"%*s%s%*sé\"", before, "", escape[1], 40 - before, "");
    json_put_string(&out, text_of(text));
    ck_assert_str_eq(buffer_string(&out), json);
}

static struct carpool_rows make_rows(int count)
{
    for (int i = 1; i <= count; i++) {
        const size_t start = row_begin(&items);
        row_put_field(&items, text_of("n"), &(struct carpool_value){CARPOOL_INTEGER, .integer = i});
        row_end(&items, start);
    }
    return (struct carpool_rows){items.data, items.size};
}

static const struct {
    struct carpool_answer answer;
    int row_count;
    const char *json;
} shapes[] = {
    {{.bare = false}, 0, "null"},
    {{.bare = false}, 1, "{\"n\":1}"},
    {{.bare = true}, 1, "1"},
    {{.many = true}, 0, "[]"},
    {{.many = true}, 2, "[{\"n\":1},{\"n\":2}]"},
    {{.bare = true, .many = true}, 2, "[1,2]"},
};

START_TEST(rows_take_the_shape_of_their_pipeline)
{
    json_put_rows(&out, &shapes[_i].answer, make_rows(shapes[_i].row_count));
    ck_assert_str_eq(buffer_string(&out), shapes[_i].json);
}

START_TEST(a_result_shows_only_what_it_has)
{
    const struct carpool_answer answer = {.bare = false};
    const struct carpool_outcome failure = {CARPOOL_INVALID, text_of("no"), .field = text_of("n")};
    json_put_result(&out, &answer, &(struct carpool_result){.rows = make_rows(1)});
    json_put_result(&out, &answer, &(struct carpool_result){.outcome = failure});
    ck_assert_str_eq(buffer_string(&out),
                     "{\"status\":\"OK\",\"row\":{\"n\":1}}"
                     "{\"status\":\"INVALID\",\"message\":\"no\",\"field\":\"n\"}");
}

START_TEST(a_description_nests_its_fields)
{
    json_put_description(&out, make_rows(3));
    ck_assert_str_eq(buffer_string(&out), "{\"n\":1,\"fields\":[{\"n\":2},{\"n\":3}]}");
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("json");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, NULL, free_buffers);
    tcase_add_loop_test(cases, reading_keeps_every_digit_and_character, 0, COUNT_OF(accepted));
    tcase_add_loop_test(cases, refusal_names_cause_and_place_and_writes_nothing, 0,
                        COUNT_OF(refused));
    tcase_add_loop_test(cases, a_value_may_be_as_deep_as_the_limit, 0, 2);
    tcase_add_loop_test(cases, a_list_may_be_as_long_as_the_limit, 0, 2);
    tcase_add_test(cases, leading_fields_start_every_item);
    tcase_add_loop_test(cases, any_value_is_written_as_one_line_of_json, 0, COUNT_OF(values));
    tcase_add_loop_test(cases, an_escape_is_found_anywhere_in_a_long_string, 0, 3 * 40);
    tcase_add_loop_test(cases, rows_take_the_shape_of_their_pipeline, 0, COUNT_OF(shapes));
    tcase_add_test(cases, a_result_shows_only_what_it_has);
    tcase_add_test(cases, a_description_nests_its_fields);
    Suite *suite = suite_create("json");
    suite_add_tcase(suite, cases);
    return suite;
}
