#include <stdio.h>
#include <stdlib.h>

#include "proto/buffer.h"
#include "proto/text.h"
#include "server/config/options.h"
#include "server/core/memory.h"
#include "server/dev/dev.h"
#include "tests/unit/suite.h"

/* Each leaves the next line to the case: line 4 of a table pipeline, line 5 of the others. */
#define TABLE "pipelines:\n  p:\n    table: t\n    "
#define QUERY "pipelines:\n  p:\n    query: SELECT 1\n    params: {a: int, b: text}\n    "
#define COMMAND "pipelines:\n  p:\n    command: DELETE\n    params: {a: int, b: text}\n    "
#define PLUGIN "pipelines:\n  p:\n    plugin: p.so\n    "
#define TLS "tls: {cert: c, key: k}\n"
#define ACCESS "access: [{name: a, token_file: t}]\n"
#define SECRET "hunter2"

static struct config config;

static void set_up(void)
{
    setenv("XDG_RUNTIME_DIR", "/run/user/7", 1);
    setenv("SIZE", "12", 1);
    setenv("TRICKY", "a: [${SIZE}\n#", 1);
    unsetenv("UNSET");
    config_init(&config);
    config.path = "c.yaml";
}

static void tear_down(void)
{
    config_free(&config);
}

static void expect_no_mistake(const char *mistake)
{
    ck_assert_pstr_eq(mistake, NULL);
}

static void expect_mistake(char *mistake, const char *expected)
{
    ck_assert_msg(mistake != NULL, "accepted; expected: %s", expected);
    ck_assert_msg(strstr(mistake, expected) == mistake, "got: %s\nexpected: %s", mistake, expected);
    ck_assert_msg(strstr(mistake, SECRET) == NULL, "shows the password: %s", mistake);
    free(mistake);
}

static const struct pipeline_config *load(const char *yaml)
{
    expect_no_mistake(config_add_yaml(&config, text_of(yaml)));
    return config.pipelines;
}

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

#define EXPOSED(door) \
    "1: `" door "` listens beyond loopback, where others could read and write your tables; add "

/* Each config, and its mistake or NULL. */
static const char *const wholes[][2] = {
    {"listen: {http: '127.8.9.1:80', grpc: 'localhost:81'}\n" TABLE, NULL},
    {"listen: {http: '0.0.0.0:80'}\n" TABLE, EXPOSED("http") "`access` and `tls`,"},
    {"listen: {grpc: '[::]:80'}\n" TLS TABLE, EXPOSED("grpc") "`access`,"},
    {"listen: {grpc: '10.0.0.1:80'}\n" ACCESS TABLE, EXPOSED("grpc") "`tls`,"},
    {"listen: {http: '127.0.0.1.invalid:80'}\n" TABLE, EXPOSED("http")},
    {"listen: {http: '0.0.0.0:80'}\ntls: off\n" ACCESS TABLE, EXPOSED("http") "`tls`,"},
    {"listen: {http: '0.0.0.0:80'}\n" TLS ACCESS TABLE, NULL},
    {"listen: {http: '0.0.0.0:80', trusted_network: true}\n" TABLE, NULL},
    {"access: [{name: a, token_file: t, read: '*', write: [p]}]\n" TABLE, NULL},
    {"access: [{name: a, token_file: t, read: [], write: [q]}]\n" TABLE,
     "1: no pipeline is named `q`"},
    {"access: [{name: a, token_file: t, read: ['*p']}]\n" TABLE, "1: no pipeline is named `*p`"},
    {TABLE "cache: {}\npooler: true", "4: the change feed cannot pass through a pooler"},
    {TABLE "cache: {invalidate: ttl}\npooler: true", NULL},
};

START_TEST(rules_that_span_keys_are_checked_last)
{
    load(wholes[_i][0]);
    if (wholes[_i][1] == NULL) {
        expect_no_mistake(config_check(&config));
    } else {
        char *expected = memory_printf("c.yaml:%s", wholes[_i][1]);
        expect_mistake(config_check(&config), expected);
        free(expected);
    }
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

static const char *const mistakes[][2] = {
    {"a: [1\nb: 2",
     "2: not valid YAML: did not find expected ',' or ']' (in what begins on line 1"},
    {"a:\n\tb: 2", "2: not valid YAML: found character that cannot start any token; the file is "
                   "indented with tabs"},
    {"a:\xc2\xa0x\nb: 2", "2: not valid YAML: mapping values are not allowed in this context; the "
                          "file has non-breaking spaces"},
    {"pooler: true\nx: \xff", "2: invalid leading UTF-8 octet; save the file as UTF-8"},
    {"pooler: true\n---\npooler: false", "2: a second YAML document"},
    {"- a", "1: `the file` must be a map"},
    {"[a]: 1", "1: a key must be plain text"},
    {"a: &a [*a]", "1: this is nested too deeply"},
    {"pooler: true\n\npooler: true", "3: duplicate key `pooler`, first given on line 1"},
    {"databse: x", "1: unknown key `databse`; did you mean `database`?"},
    {"colour: red", "1: unknown key `colour`; the keys here are database, max_connections,"},
    {"grpc: off", "1: `grpc` belongs under `listen`"},
    {"database: ${UNSET}", "1: the variable UNSET is not set"},
    {"database: password=${" SECRET, "1: write a variable as ${NAME}"},
    {"database:", "1: `database` must be a libpq connection string"},
    {"database: postgress://u:" SECRET "@h/d", "1: `database` must be a libpq"},
    {"database: postgresql://u:" SECRET "%zz@h/d", "1: `database` must be a libpq"},
    {"database: password=a " SECRET, "1: `database` must be a libpq"},
    {"{database:postgresql://u:" SECRET "@h}", "1: unknown key `...`"},
    {"max_connections: 1", "1: `max_connections` must be a whole number from 2 to 1024"},
    {"pooler: maybe", "1: `pooler` must be true or false"},
    {"traces: localhost:4318", "1: `traces` must be a URL"},
    {"listen: {grpc: 5051}", "1: `grpc` must be HOST:PORT"},
    {"listen: {grpc: 'localhost:65536'}", "1: `grpc` must be HOST:PORT"},
    {"listen: {http: ':80'}", "1: `http` must be HOST:PORT"},
    {"listen: {shm_mode: 0680}", "1: `shm_mode` must be octal"},
    {"pipelines: []", "1: `pipelines` must be a map"},
    {"pipelines: {a/b: {table: t}}", "1: rename the pipeline `a/b`"},
    {"pipelines: {..: {table: t}}", "1: rename the pipeline `..`"},
    {"pipelines: {metrics: {table: t}}", "1: the pipeline `metrics` collides"},
    {"pipelines:\n  p:", "2: the pipeline `p` needs exactly one of"},
    {"pipelines:\n  p:\n    tabel: t", "3: unknown key `tabel`; did you mean `table`?"},
    {"pipelines:\n  p: {query: SELECT 1}", "2: the pipeline `p` needs `params`"},
    {"pipelines:\n  p: {query: x, params: {n: int}}", "2: a param needs a name other than `n`"},
    {"pipelines:\n  p: {query: x, params: {a: numeric(9,2)}}", "2: give the param `2)` an SQL"},
    {TABLE "query: SELECT 1", "2: the pipeline `p` needs exactly one of"},
    {"tls: {cert: c}", "1: `tls` needs both `cert` and `key`"},
    {"tls: {client_ca: c}", "1: `tls` needs both"},
    {"tls:", "1: `tls` needs both"},
    {"tls: true", "1: `tls` must be a map"},
    {"tls: {key: '-----BEGIN " SECRET "'}", "1: `key` must be the path of a file"},
    {"access:", "1: `access` must be a list of 1 to"},
    {"access: []", "1: `access` must be a list of 1 to"},
    {"access: [" SECRET "]", "1: `access` must be a map"},
    {"access:\n- {name: a}", "2: each entry of `access` needs `name` and `token_file`"},
    {"access:\n- {name: a, token: " SECRET "}", "2: unknown key `token`; the keys here are name,"},
    {"access:\n- {name: a b, token_file: t}", "2: `name` must be up to 64 letters"},
    {"access:\n- {name: a, token_file: t}\n- {name: a, token_file: u}", "3: two entries of"},
    {TABLE "ttl: 1m", "4: `ttl` belongs under a pipeline's `cache`"},
    {TABLE "cache: 15m", "4: `cache` must be a map of settings, true or false"},
    {TABLE "cache: {max_size: 256}", "4: `max_size` must be a size from 64KiB to 1024GiB"},
    {TABLE "cache: {max_size: 1KiB}", "4: `max_size` must be a size"},
    {TABLE "cache: {ttl: 0}", "4: `ttl` must be a duration from 1ms to 365d"},
    {TABLE "cache: {invalidate: never}", "4: `invalidate` must be wal or ttl"},
    {TABLE "cache: {tables: [u]}", "4: a table's cache follows that table alone"},
    {TABLE "cache:\n    deduplicate: false", "4: a cache gives equal requests one answer"},
    {TABLE "jobs: {}", "4: `jobs` belongs in a pipeline that has a `query`, a `command` or"},
    {QUERY "cache: {}", "5: a query's cache must know which changes evict it"},
    {QUERY "cache: {invalidate: ttl}\n    jobs:", "5: a job always runs"},
    {QUERY "jobs: {max_running: 0}", "5: `max_running` must be a whole number from 1"},
    {QUERY "jobs: {time_limit: 1s}\n    timeout: 1s", "6: `timeout` sets the same limit as"},
    {QUERY "jobs:\n    when_full: wait", "6: jobs wait in one line"},
    {COMMAND "cache: {}", "5: `cache` belongs in a pipeline that reads"},
    {PLUGIN "cache: {invalidate: wal}", "4: a plug-in's answers come from no table"},
    {PLUGIN "key: a", "4: `key` belongs in a pipeline that has a `table`, a `query` or"},
    {TABLE "many: true", "4: `many` belongs in a pipeline that has a `query` or a `command`"},
    {TABLE "version: \"a\\0b\"", "4: remove the NUL"},
    {TABLE "version: [a]", "4: `version` must be a single text"},
    {TABLE "batch_size: 0", "4: `batch_size` must be a whole number from 1 to 100000"},
    {TABLE "capacity: 4294967297", "4: `capacity` must be a whole number"},
    {TABLE "when_full: drop", "4: `when_full` must be wait or fail"},
    {TABLE "timeout: 30", "4: `timeout` must be a duration from 1ms to 1d"},
    {TABLE "timeout: 0", "4: `timeout` must be a duration"},
    {TABLE "max_delay: -1s", "4: `max_delay` must be a duration from 0 to 1d"},
    {TABLE "max_delay: 30s", "4: `max_delay` must be below the pipeline's `timeout`"},
    {TABLE "partitions: 4", "4: `partitions` needs `partition_by`"},
    {TABLE "partition_by: a\n    partition_delays: {old: 1m}", "5: `old` must be below"},
    {TABLE "key: []", "4: `key` must be a list of at least one"},
    {TABLE "key: [a, a]", "4: `key` names `a` twice"},
    {TABLE "touch: a\n    created: a", "5: `touch` and `created` name the same column"},
    {TABLE "fields: {a: {min: 2, max: 1.5}}", "4: `min` is above `max`"},
    {TABLE "fields: {a: {min: 1e3}}", "4: `min` must be a plain number"},
    {TABLE "fields: {a: {column: b}, b: {}}", "4: `a` and `b` are the same column"},
    {QUERY "max_delay: 1ms", "5: `max_delay` belongs in a pipeline that writes"},
    {QUERY "key: [b]", "5: a query's key is all its params"},
    {COMMAND, "3: a command needs `key`"},
    {COMMAND "key: [c]", "5: `key` names `c`, which is not among `params`"},
    {COMMAND "key: a\n    deduplicate: true", "6: commands, jobs and uncached plug-ins run every"},
};

START_TEST(a_mistake_gives_its_line_and_the_fix)
{
    char *expected = memory_printf("c.yaml:%s", mistakes[_i][1]);
    expect_mistake(config_add_yaml(&config, text_of(mistakes[_i][0])), expected);
    free(expected);
}

START_TEST(aliases_cannot_fill_memory)
{
    struct buffer yaml = {0};
    buffer_printf(&yaml, "[&0 [x]");
    for (int level = 1; level < 14; level++) {
        buffer_printf(&yaml, ", &%d [", level);
        for (int i = 0; i < 10; i++) {
            buffer_printf(&yaml, "*%d,", level - 1);
        }
        buffer_printf(&yaml, "]");
    }
    buffer_printf(&yaml, "]");
    expect_mistake(config_add_yaml(&config, buffer_text(&yaml)), "c.yaml:1: this is nested too");
    buffer_free(&yaml);
}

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
    {{"--databse=postgresql://u:" SECRET "@h"}, "unknown flag --databse"},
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
    {{"--table=t", "--grpc=off", "--http=off", "--shm=off"}, "every door is off"},
    {{"--config=/dev/null"}, "/dev/null has nothing to serve"},
    {{"--config=/dev/zero"}, "/dev/zero is over 4 MiB"},
    {{"--config=/"}, "cannot read /: Is a directory"},
    {{"--config=/no/such.yaml"}, "cannot open /no/such.yaml: No such file"},
};

START_TEST(wrong_flags_say_what_to_change)
{
    expect_mistake(apply_flags(wrong_flags[_i].flags), wrong_flags[_i].mistake);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("config");
    tcase_add_checked_fixture(cases, set_up, tear_down);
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
    tcase_add_loop_test(cases, rules_that_span_keys_are_checked_last, 0, COUNT_OF(wholes));
    tcase_add_test(cases, the_examples_load);
    tcase_add_loop_test(cases, a_duration_has_a_unit, 0, COUNT_OF(durations));
    tcase_add_loop_test(cases, variables_expand_once_and_leave_sql_alone, 0, COUNT_OF(expansions));
    tcase_add_loop_test(cases, a_file_reads_the_same_however_it_was_saved, 0,
                        COUNT_OF(saved_files));
    tcase_add_loop_test(cases, a_mistake_gives_its_line_and_the_fix, 0, COUNT_OF(mistakes));
    tcase_add_test(cases, aliases_cannot_fill_memory);
    tcase_add_loop_test(cases, a_pipeline_is_named_after_its_table, 0, COUNT_OF(table_names));
    tcase_add_test(cases, flags_replace_settings_and_add_tables);
    tcase_add_loop_test(cases, wrong_flags_say_what_to_change, 0, COUNT_OF(wrong_flags));
    Suite *suite = suite_create("config");
    suite_add_tcase(suite, cases);
    return suite;
}
