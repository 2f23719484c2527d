#include "server/core/schema/convert.h"
#include "tests/unit/suite.h"

static const struct field money = {.type = FIELD_DECIMAL,
                                   .size = {true, 2, 2, 0}}; /* numeric(4,2) */
static const struct field share = {.type = FIELD_DECIMAL,
                                   .size = {true, 0, 2, 0}}; /* numeric(2,2) */
static const struct field real = {.type = FIELD_DECIMAL, .size = {true, INT32_MAX, 0, 0}};
static const struct field code = {.type = FIELD_TEXT, .size = {true, 3, 0, 0}, .nullable = true};
static const struct field label = {.type = FIELD_TEXT};
static const struct field domain = {.type = FIELD_UUID, .is_domain = true, .nullable = true};
static const struct field day = {.type = FIELD_DATE};
static const struct field moment = {.type = FIELD_TIMESTAMP};
static const struct field document = {.type = FIELD_JSON};

static const struct {
    const struct field *field;
    const char *text;
    bool is_storable;
} cases[] = {
    {&money, "99.99", true},
    {&money, "-099.985", true},
    {&money, "99.995", false},
    {&money, "100", false},
    {&money, "1e1", false},
    {&money, "-", false},
    {&money, NULL, false},
    {&share, "0.99", true},
    {&share, "0.999", false},
    {&real, "123456789.25", true},
    {&real, "0.00000000000000000000000000000000000000000000000001", false},
    {&code, "äöü", true},
    {&code, "abcd", false},
    {&code, NULL, true},
    {&label, "", false},
    {&domain, NULL, false},
    {&day, "2000-02-29", true},
    {&day, "1900-02-29", false},
    {&day, "2023-04-31", false},
    {&day, "0000-01-01", false},
    {&day, "2023-00-01", false},
    {&moment, "2024-02-29T23:59:59Z", true},
    {&moment, "2024-02-29T12:00:00.123-05:45", true},
    {&moment, "2024-02-29T12:00:00+16:00", false},
    {&moment, "2024-02-29T25:00:00Z", false},
    {&moment, "2024-02-29T12:00:00Zx", false},
    {&document, "1", false},
};

START_TEST(only_what_is_certain_to_fit_is_storable)
{
    struct cell cell = {.form = CELL_NULL, .bytes = cases[_i].text};
    if (cell.bytes != NULL) {
        cell.form = CELL_BYTES;
        cell.size = (uint32_t)strlen(cell.bytes);
    }
    ck_assert(convert_is_storable(cases[_i].field, &cell) == cases[_i].is_storable);
}
END_TEST

Suite *test_suite(void)
{
    TCase *all = tcase_create("storable");
    tcase_add_loop_test(all, only_what_is_certain_to_fit_is_storable, 0, COUNT_OF(cases));
    Suite *suite = suite_create("storable");
    suite_add_tcase(suite, all);
    return suite;
}
