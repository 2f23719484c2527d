/* What a config file means. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/dev/dev.h"
#include "tests/unit/config_rig.h"

START_TEST(a_table_alone_gets_the_defaults)
{
    const struct pipeline_settings *settings = &load(TABLE)->settings;
    ck_assert_str_eq(config.database, "");
    ck_assert_uint_eq(config.max_connections, 10);
    ck_assert(!config.pooler && config.traces == NULL);
    ck_assert_str_eq(config.listen.grpc, "127.0.0.1:5051");
    ck_assert_str_eq(config.listen.http, "127.0.0.1:5080");
    ck_assert_str_eq(config.listen.shm, "/run/user/7/carpool.sock");
    ck_assert_uint_eq(config.listen.shm_mode, 0600);
    ck_assert_uint_eq(settings->batch_size, 1024);
    ck_assert_uint_eq(settings->max_concurrency, 2);
    ck_assert_uint_eq(settings->capacity, 65536);
    ck_assert_int_eq(settings->when_full, WHEN_FULL_WAIT);
    ck_assert_int_eq(settings->timeout_us, 30000000);
    ck_assert_int_eq(settings->max_delay_us, 0);
    ck_assert(settings->deduplicate);
}

START_TEST(top_level_keys_are_kept)
{
    load("database: postgresql://app@db/shop\nmax_connections: 3\npooler: TRUE\n"
         "listen: {grpc: '[::1]:0', http: Off, shm: /tmp/s, shm_mode: 0660}\n"
         "traces: http://127.0.0.1:4318\n");
    ck_assert_str_eq(config.database, "postgresql://app@db/shop");
    ck_assert_uint_eq(config.max_connections, 3);
    ck_assert(config.pooler);
    ck_assert_str_eq(config.listen.grpc, "[::1]:0");
    ck_assert_ptr_null(config.listen.http);
    ck_assert_str_eq(config.listen.shm, "/tmp/s");
    ck_assert_uint_eq(config.listen.shm_mode, 0660);
    ck_assert_str_eq(config.traces, "http://127.0.0.1:4318");
}

START_TEST(table_keys_are_kept_with_their_lines)
{
    const struct pipeline_config *table =
        load(TABLE "key: [a, b]\n    version: v\n    touch: u\n    created: c\n    returns: b\n"
                   "    read_only: yes\n    fields:\n      a: {column: x, min: -1.50, max: 9}\n"
                   "      b:\n");
    ck_assert(table->line == 2 && table->table.line == 3 && table->key_line == 4);
    ck_assert(table->key.count == 2 && table->version.line == 5 && table->returns_line == 8);
    ck_assert_str_eq(table->key.names[1], "b");
    ck_assert_str_eq(table->version.text, "v");
    ck_assert_str_eq(table->touch.text, "u");
    ck_assert_str_eq(table->created.text, "c");
    ck_assert(table->returns_bare && table->read_only && table->field_count == 2);
    ck_assert_str_eq(table->fields[0].column, "x");
    ck_assert_str_eq(table->fields[0].min, "-1.50");
    ck_assert_str_eq(table->fields[0].max, "9");
    ck_assert_str_eq(table->fields[1].column, "b");
    ck_assert_int_eq(table->fields[1].line, 12);
}

START_TEST(batching_keys_are_kept)
{
    const struct pipeline_settings *settings =
        &load(TABLE "batch_size: 5\n    max_concurrency: 6\n    capacity: 7\n    when_full: fail\n"
                    "    partition_by: a\n    partitions: 8\n    max_delay: 5ms\n"
                    "    partition_delays: {old: 2s}\n    deduplicate: false\n")
             ->settings;
    ck_assert(settings->batch_size == 5 && settings->max_concurrency == 6);
    ck_assert(settings->capacity == 7 && settings->when_full == WHEN_FULL_FAIL);
    ck_assert(settings->partitions == 8 && settings->max_delay_us == 5000);
    ck_assert(!settings->deduplicate && settings->partition_delay_count == 1);
    ck_assert_str_eq(settings->partition_by.names[0], "a");
    ck_assert_str_eq(settings->partition_delays[0].partition, "old");
    ck_assert_int_eq(settings->partition_delays[0].delay_us, 2000000);
}

START_TEST(a_list_of_one_is_not_a_bare_value)
{
    ck_assert(!load(TABLE "returns: [a]")->returns_bare);
}

START_TEST(a_command_may_have_no_key)
{
    const struct pipeline_config *command = load(COMMAND "key: none\n    many: true");
    ck_assert(command->key.count == 0 && command->many && !command->settings.deduplicate);
    ck_assert_str_eq(command->params[1].name, "b");
    ck_assert_str_eq(command->params[1].type, "text");
}

START_TEST(an_alias_shares_settings)
{
    load("pipelines:\n  a: &shared {table: t, capacity: 3}\n  b: *shared\n");
    ck_assert_uint_eq(config.pipelines[1].settings.capacity, 3);
}

START_TEST(caches_and_jobs_have_defaults)
{
    const struct pipeline_config *all =
        load("pipelines:\n  a: {table: t, cache: }\n  b: {plugin: p.so, jobs: true}\n"
             "  c: {plugin: p.so, cache: {}}\n  d: {plugin: p.so, cache: off, jobs: off}\n");
    ck_assert(all[0].cache.is_on && all[0].cache.invalidate == INVALIDATE_WAL);
    ck_assert_int_eq(all[0].cache.ttl_us, 1800000000);
    ck_assert_int_eq(all[0].cache.max_size_bytes, 64 << 20);
    ck_assert(all[1].jobs.is_on && all[1].jobs.max_running == 1 && all[1].jobs.max_attempts == 3);
    ck_assert(all[1].jobs.abandon_after_us == 0 && all[1].jobs.keep_for_us == 3600000000);
    ck_assert(all[2].cache.invalidate == INVALIDATE_TTL && all[2].settings.deduplicate);
    ck_assert(!all[3].cache.is_on && !all[3].jobs.is_on && !all[3].settings.deduplicate);
}

static const char *const job_limits[] = {
    COMMAND "jobs: {max_running: 3, capacity: 7, time_limit: 2s}",
    COMMAND "jobs:\n    max_concurrency: 3\n    capacity: 7\n    timeout: 2s",
};

START_TEST(the_limits_of_jobs_are_the_pipelines)
{
    const struct pipeline_config *pipeline = load(job_limits[_i]);
    ck_assert(pipeline->jobs.max_running == 3 && pipeline->settings.max_concurrency == 3);
    ck_assert(pipeline->jobs.time_limit_us == 2000000 && pipeline->settings.timeout_us == 2000000);
    ck_assert(pipeline->jobs.capacity == 7 && pipeline->settings.batch_size == 1);
}

static const struct {
    const char *text;
    int64_t bytes;
} sizes[] = {{"256MiB", 268435456}, {"1.5 GiB", 1610612736}, {"100kB", 100000}, {"65536B", 65536}};

START_TEST(a_size_has_a_unit)
{
    char *yaml = memory_printf(TABLE "cache: {max_size: %s}", sizes[_i].text);
    ck_assert_int_eq(load(yaml)->cache.max_size_bytes, sizes[_i].bytes);
    free(yaml);
}

START_TEST(a_path_starts_at_the_file_and_a_flags_at_the_working_folder)
{
    config.path = "etc/c.yaml";
    load("tls: {cert: ../c, key: /k}\nlisten: {shm: s}\n" ACCESS);
    ck_assert_str_eq(config.tls.cert, "etc/../c");
    ck_assert_str_eq(config.tls.key, "/k");
    ck_assert_str_eq(config.identities[0].token_file, "etc/t");
    ck_assert_str_eq(config.listen.shm, "etc/s");
    expect_no_mistake(config_add_flag(&config, "--shm", "s"));
    ck_assert_str_eq(config.listen.shm, "s");
}

START_TEST(the_examples_load)
{
    expect_no_mistake(dev_add_examples(&config));
    ck_assert_uint_eq(config.pipeline_count, 8);
    ck_assert_str_eq(config.pipelines[0].table.text, "product_prices");
}

static const struct {
    const char *text;
    int64_t us;
} durations[] = {
    {"1500us", 1500},  {"1.1ms", 1100},      {"0.29 s", 290000},
    {"2m", 120000000}, {"24h", 86400000000}, {"0.5d", 43200000000},
};

START_TEST(a_duration_has_a_unit)
{
    char *yaml = memory_printf(TABLE "timeout: %s", durations[_i].text);
    ck_assert_int_eq(load(yaml)->settings.timeout_us, durations[_i].us);
    free(yaml);
}

static const char *const expansions[][2] = {
    {"a${SIZE}b${SIZE}", "a12b12"},
    {"${TRICKY}", "a: [${SIZE}\n#"},
    {"$1 $ $$x$$ $${1,2}$$ $${SIZE}$$", "$1 $ $$x$$ $${1,2}$$ $${SIZE}$$"},
    {"\\${UNSET} \\d", "${UNSET} \\d"},
    {"x # ${UNSET}", "x"},
};

START_TEST(variables_expand_once_and_leave_sql_alone)
{
    char *yaml = memory_printf(TABLE "version: %s", expansions[_i][0]);
    ck_assert_str_eq(load(yaml)->version.text, expansions[_i][1]);
    free(yaml);
}

static const char *const saved_files[] = {
    "\xef\xbb\xbfpipelines:\n  p:\n    table: t\n    capacity: 12",
    "pipelines:\r\n  p:\r\n    table: t\r\n    capacity: 12\r\n",
    "\n\npipelines:  \n\n  p:\n\n    table: t \n  \n    capacity: '12'\n\n",
    "---\npipelines: {p: {table: t, capacity: '${SIZE}'}}\n---\n",
    "{\"pipelines\": {\"p\": {\"table\": \"t\", \"capacity\": 12}}}",
};

START_TEST(a_file_reads_the_same_however_it_was_saved)
{
    const struct pipeline_config *table = load(saved_files[_i]);
    ck_assert_str_eq(table->table.text, "t");
    ck_assert_uint_eq(table->settings.capacity, 12);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("config");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, a_table_alone_gets_the_defaults);
    tcase_add_test(cases, top_level_keys_are_kept);
    tcase_add_test(cases, table_keys_are_kept_with_their_lines);
    tcase_add_test(cases, batching_keys_are_kept);
    tcase_add_test(cases, a_list_of_one_is_not_a_bare_value);
    tcase_add_test(cases, a_command_may_have_no_key);
    tcase_add_test(cases, an_alias_shares_settings);
    tcase_add_test(cases, caches_and_jobs_have_defaults);
    tcase_add_loop_test(cases, the_limits_of_jobs_are_the_pipelines, 0, COUNT_OF(job_limits));
    tcase_add_loop_test(cases, a_size_has_a_unit, 0, COUNT_OF(sizes));
    tcase_add_test(cases, a_path_starts_at_the_file_and_a_flags_at_the_working_folder);
    tcase_add_test(cases, the_examples_load);
    tcase_add_loop_test(cases, a_duration_has_a_unit, 0, COUNT_OF(durations));
    tcase_add_loop_test(cases, variables_expand_once_and_leave_sql_alone, 0, COUNT_OF(expansions));
    tcase_add_loop_test(cases, a_file_reads_the_same_however_it_was_saved, 0,
                        COUNT_OF(saved_files));
    Suite *suite = suite_create("config");
    suite_add_tcase(suite, cases);
    return suite;
}
