/* carpoold's command line. */
#include "proto/base/text.h"
#include "server/config/options.h"
#include "tests/unit/config_rig.h"

static const char *const table_names[][2] = {
    {"users", "users"},
    {"shop.users", "users"},
    {"\"a.b\".\"Users\"", "Users"},
    {"shop.\"Order  \"\"Items\"\"\"", "Order_Items"},
};

START_TEST(a_pipeline_is_named_after_its_table)
{
    expect_no_mistake(config_add_table(&config, table_names[_i][0]));
    ck_assert_str_eq(config.pipelines[0].table.text, table_names[_i][0]);
    ck_assert_str_eq(config.pipelines[0].settings.name, table_names[_i][1]);
}

enum {
    MAX_FLAGS = 6,
};

static char *apply_flags(const char *const *flags)
{
    const char *argv[MAX_FLAGS + 2] = {"carpoold"};
    int argc = 1;
    for (; argc <= MAX_FLAGS && flags[argc - 1] != NULL; argc++) {
        argv[argc] = flags[argc - 1];
    }
    struct options options;
    char *mistake = options_parse(&options, argc, argv);
    if (mistake == NULL) {
        mistake = options_apply(&options, &config);
    }
    options_free(&options);
    return mistake;
}

START_TEST(flags_replace_settings_and_add_tables)
{
    load("database: old\n" TABLE);
    expect_no_mistake(apply_flags(
        (const char *[]){"--database", "new", "--grpc=off", "--table=a", "--table", "b"}));
    ck_assert_str_eq(config.database, "new");
    ck_assert_ptr_null(config.listen.grpc);
    ck_assert_uint_eq(config.pipeline_count, 3);
}

static const struct {
    const char *flags[MAX_FLAGS];
    const char *mistake;
} wrong_flags[] = {
    {{NULL}, "nothing to serve"},
    {{"--databse=postgresql://u:" SECRET "@h"}, "there is no option --databse"},
    {{"--database", "host=h", "password=" SECRET}, "an argument belongs to no flag"},
    {{"--table"}, "--table needs a value"},
    {{"--config", "--check"}, "--config needs a value"},
    {{"--dev=1"}, "--dev takes no value"},
    {{"--config=a", "--config=b"}, "--config is given twice"},
    {{"--dev", "--database=x"}, "--dev starts a database of its own"},
    {{"--table=t", "--data-dir=d"}, "--data-dir is for --dev"},
    {{"--table=a.t", "--table=b.t"}, "two pipelines are named `t`"},
    {{"--table=healthz"}, "the pipeline `healthz` collides"},
    {{"--table=t", "--http=0.0.0.0:80"}, "`http` listens beyond loopback"},
    {{"--table=t", "--http=127.0.0.1:5051"}, "`grpc` and `http` both listen"},
    {{"--table=t", "--http=[::1]:5051"}, "`grpc` and `http` both listen on port 5051"},
    {{"--table=t", "--http=127.0.0.1:05051"}, "`grpc` and `http` both listen on port 5051"},
    {{"--config=/dev/zero"}, "/dev/zero is over 4 MiB"},
    {{"--table=t", "--grpc=off", "--http=off", "--shm=off"}, "every door is off"},
    {{"--config=/dev/null"}, "/dev/null has nothing to serve"},
    {{"--config=/dev/zero"}, "/dev/zero is over 4 MiB"},
    {{"--config=/"}, "cannot read /: Is a directory"},
    {{"--config=/no/such.yaml"}, "cannot read /no/such.yaml: No such file"},
};

START_TEST(wrong_flags_say_what_to_change)
{
    expect_mistake(apply_flags(wrong_flags[_i].flags), wrong_flags[_i].mistake);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("config_flags");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_pipeline_is_named_after_its_table, 0, COUNT_OF(table_names));
    tcase_add_test(cases, flags_replace_settings_and_add_tables);
    tcase_add_loop_test(cases, wrong_flags_say_what_to_change, 0, COUNT_OF(wrong_flags));
    Suite *suite = suite_create("config_flags");
    suite_add_tcase(suite, cases);
    return suite;
}
