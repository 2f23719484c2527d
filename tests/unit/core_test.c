/* Core's building blocks, one at a time. How they work together is the simulation's to show. */
#include <stdlib.h>

#include "server/core/batch/key_sort.h"
#include "server/core/call/access.h"
#include "server/core/call/key_index.h"
#include "server/core/schema/convert.h"
#include "server/core/schema/decimal.h"
#include "tests/unit/suite.h"

enum {
    KEY_COUNT = 500,
    KEY_SIZE = 24,
};

static uint32_t draw(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % bound;
}

static const struct {
    const char *a;
    const char *b;
    int order;
} comparisons[] = {
    {"17.90", "17.9", 0},
    {"-0", "0.000", 0},
    {" 1e3 ", "1000.", 0},
    {".05", "5E-2", 0},
    {"100.00000000000000000000001", "100", 1},
    {"-1e-5000", "0", -1},
    {"-2", "-10", 1},
    {"9.99", "10", -1},
    {"1e99999999999999999999", "1e9", 1},
};

START_TEST(decimals_compare_exactly)
{
    struct decimal a;
    struct decimal b;
    ck_assert(decimal_parse(text_of(comparisons[_i].a), &a));
    ck_assert(decimal_parse(text_of(comparisons[_i].b), &b));
    const int order = decimal_compare(&a, &b);
    ck_assert_int_eq((order > 0) - (order < 0), comparisons[_i].order);
}
END_TEST

#define UUID "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

/* `converted` is NULL if the value is refused with `sqlstate`. */
static const struct {
    enum field_type field;
    enum carpool_type type;
    const char *given;
    const char *converted;
    const char *sqlstate;
} conversions[] = {
    {FIELD_INTEGER, CARPOOL_TEXT, " +42 ", "42", NULL},
    {FIELD_INTEGER, CARPOOL_DECIMAL, "3.0e2", "300", NULL},
    {FIELD_INTEGER, CARPOOL_TEXT, "-9223372036854775808", "-9223372036854775808", NULL},
    {FIELD_INTEGER, CARPOOL_TEXT, "9223372036854775808", NULL, "22003"},
    {FIELD_INTEGER, CARPOOL_DECIMAL, "1e999999999", NULL, "22003"},
    {FIELD_INTEGER, CARPOOL_DECIMAL, "1.5", NULL, "22P02"},
    {FIELD_INTEGER, CARPOOL_TEXT, "", NULL, "22P02"},
    {FIELD_INTEGER, CARPOOL_TEXT, "1e", NULL, "22P02"},
    {FIELD_INTEGER, CARPOOL_JSON, "1", NULL, "42804"},
    {FIELD_BOOLEAN, CARPOOL_TEXT, "YES", "1", NULL},
    {FIELD_BOOLEAN, CARPOOL_TEXT, "maybe", NULL, "22P02"},
    {FIELD_UUID, CARPOOL_TEXT, "{A0EEBC99-9C0B4EF8-BB6D6BB9-BD380A11}", UUID, NULL},
    {FIELD_UUID, CARPOOL_TEXT, UUID "-", NULL, "22P02"},
    {FIELD_UUID, CARPOOL_TEXT, "a0e-ebc999c0b4ef8bb6d6bb9bd380a11", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aGk=", "hi", NULL},
    {FIELD_BYTES, CARPOOL_TEXT, "aG\r\nk=\n", "hi", NULL},
    {FIELD_BYTES, CARPOOL_TEXT, "a*", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aGk", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aGl=", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aG k=", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aGk=aGk=", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "A===", NULL, "22P02"},
    {FIELD_BYTES, CARPOOL_TEXT, "aGé", NULL, "22P02"},
    {FIELD_TEXT, CARPOOL_TEXT, "\xc0\xaf", NULL, "22021"},
    {FIELD_JSON, CARPOOL_TEXT, "a\"\\\n\x01", "\"a\\\"\\\\\\n\\u0001\"", NULL},
    {FIELD_ARRAY, CARPOOL_JSON, "{}", NULL, "42804"},
};

START_TEST(values_become_cells_of_their_field)
{
    const struct field field = {.name = text_of("f"),
                                .type = conversions[_i].field,
                                .sql_type = "t",
                                .lowest = INT64_MIN,
                                .highest = INT64_MAX};
    const struct carpool_value value = {conversions[_i].type, 0, text_of(conversions[_i].given)};
    struct arena arena = {0};
    struct checker checker = {.arena = &arena};
    struct cell cell = {0};
    char digits[INTEGER_DIGITS];
    const bool converted = convert_value(&checker, &field, &value, &cell);
    ck_assert(converted == (conversions[_i].converted != NULL));
    if (converted) {
        ck_assert(text_is(cell.form == CELL_INTEGER ? text_of_integer(cell.integer, digits)
                                                    : cell_text(&cell),
                          conversions[_i].converted));
    } else {
        ck_assert(text_is(checker.problem.sqlstate, conversions[_i].sqlstate));
        ck_assert(text_is(checker.problem.field, "f"));
    }
    arena_free(&arena);
}
END_TEST

static const struct {
    const char *min;
    const char *max;
    int64_t integer;
    bool passes;
} rules[] = {
    {"1", NULL, 1, true},
    {"1", NULL, 0, false},
    {"-5", "5", -5, true},
    {"-5", "5", -6, false},
    {NULL, "4.5", 5, false},
    {NULL, "9223372036854775806", INT64_MAX, false},
    {NULL, "99999999999999999999", INT64_MAX, true},
};

START_TEST(rules_include_their_bounds)
{
    const struct field field = {.name = text_of("f"), .min = rules[_i].min, .max = rules[_i].max};
    const struct cell cell = {.form = CELL_INTEGER, .integer = rules[_i].integer};
    struct arena arena = {0};
    ck_assert(convert_check_rules(&(struct checker){.arena = &arena}, &field, &cell) ==
              rules[_i].passes);
    arena_free(&arena);
}
END_TEST

/* With so few hashes, runs of slots overlap and wrap round the table's end. */
START_TEST(the_key_index_finds_what_was_added_and_not_removed)
{
    static struct item items[KEY_COUNT];
    static bool is_filed[KEY_COUNT];
    static struct cell cells[KEY_COUNT];
    uint64_t seed = (uint64_t)_i;
    struct key_index index = {0};
    for (int step = 0; step < KEY_COUNT * 40; step++) {
        const uint32_t number = draw(&seed, KEY_COUNT);
        struct item *item = &items[number];
        cells[number] = (struct cell){.form = CELL_INTEGER, .integer = number};
        item->cells = &cells[number];
        item->key_count = 1;
        item->key_hash = (uint64_t)(number % 97) * 3 - 100;
        const struct item *found =
            key_index_find(&index, (struct key){item->key_hash, item->cells, 1});
        if (found != (is_filed[number] ? item : NULL)) {
            ck_abort_msg("seed %d, step %d", _i, step);
        }
        if (is_filed[number]) {
            key_index_remove(&index, item);
        } else {
            key_index_add(&index, item);
        }
        is_filed[number] = !is_filed[number];
    }
    key_index_free(&index);
}
END_TEST

static struct cell random_key(uint64_t *seed, bool is_text, char text[static KEY_SIZE])
{
    if (!is_text) {
        const int64_t small = (int64_t)draw(seed, 600) - 300;
        return (struct cell){.form = CELL_INTEGER,
                             .integer = small * ((int64_t)1 << draw(seed, 50))};
    }
    const uint32_t size = 4 + draw(seed, KEY_SIZE - 4);
    for (uint32_t i = 0; i < size; i++) {
        text[i] = "a\xff"[i >= 4 && draw(seed, 8) == 0];
    }
    return (struct cell){.form = CELL_BYTES, .size = size, .bytes = text};
}

START_TEST(entries_sort_by_key_and_then_by_arrival)
{
    static struct item items[KEY_COUNT];
    static struct cell cells[KEY_COUNT];
    static char texts[KEY_COUNT][KEY_SIZE];
    static struct entry entries[KEY_COUNT];
    static struct entry *sorted[KEY_COUNT];
    uint64_t seed = (uint64_t)_i;
    const bool is_text = _i % 2 == 1;
    const uint32_t count = _i < 2 ? 20 : KEY_COUNT;
    for (uint32_t i = 0; i < count; i++) {
        cells[i] = random_key(&seed, is_text, texts[i]);
        items[i] = (struct item){.cells = &cells[i], .key_count = 1};
        entries[i].item = &items[i];
        sorted[i] = &entries[i];
    }
    key_sort(sorted, count);
    for (uint32_t i = 1; i < count; i++) {
        const struct cell *a = sorted[i - 1]->item->cells;
        const struct cell *b = sorted[i]->item->cells;
        const bool is_below =
            is_text ? text_compare(cell_text(a), cell_text(b)) < 0 : a->integer < b->integer;
        ck_assert(is_below || (cell_equal(a, b) && sorted[i - 1] < sorted[i]));
    }
}
END_TEST

START_TEST(only_a_known_token_has_an_identity)
{
    char *prices[] = {"prices"};
    const struct identity identities[] = {
        {.name = "revoked"},
        {.name = "feed", .credential = credential_of(text_of("secret")), .write = {prices, 1}},
    };
    const struct access access = {identities, COUNT_OF(identities)};
    const struct credential right = credential_of(text_of("secret"));
    const struct credential wrong = credential_of(text_of("secre"));
    const struct credential none = credential_of(text_of(""));
    ck_assert_ptr_eq(access_identify(access, &right), &identities[1]);
    ck_assert_ptr_null(access_identify(access, &wrong));
    ck_assert_ptr_null(access_identify(access, &none));
    ck_assert(identity_may(&identities[1], RIGHT_EITHER, text_of("prices")));
    ck_assert(!identity_may(&identities[1], RIGHT_READ, text_of("prices")));
    ck_assert(!identity_may(&identities[1], RIGHT_WRITE, text_of("price")));
}
END_TEST

Suite *test_suite(void)
{
    TCase *cases = tcase_create("parts");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, decimals_compare_exactly, 0, COUNT_OF(comparisons));
    tcase_add_loop_test(cases, values_become_cells_of_their_field, 0, COUNT_OF(conversions));
    tcase_add_loop_test(cases, rules_include_their_bounds, 0, COUNT_OF(rules));
    tcase_add_loop_test(cases, the_key_index_finds_what_was_added_and_not_removed, 0, 3);
    tcase_add_loop_test(cases, entries_sort_by_key_and_then_by_arrival, 0, 8);
    tcase_add_test(cases, only_a_known_token_has_an_identity);
    Suite *suite = suite_create("core");
    suite_add_tcase(suite, cases);
    return suite;
}
