/* What is said of a config file that is wrong. */
#include <stdlib.h>

#include "proto/base/buffer.h"
#include "proto/base/text.h"
#include "server/base/memory.h"
#include "tests/unit/config_rig.h"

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
    {TABLE "pooler: true", "4: `pooler` belongs at the top level"},
    {TABLE "min: 1", "4: `min` belongs in one of a pipeline's `fields`"},
    {TABLE "keep_for: 1h", "4: `keep_for` belongs under a pipeline's `jobs`"},
    {"cert: c", "1: `cert` belongs under `tls`"},
    {"token_file: t", "1: `token_file` belongs in an entry of `access`"},
    {"batch_size: 1", "1: `batch_size` belongs in a pipeline, under `pipelines`"},
    {QUERY "touch: a", "5: `touch` belongs in a pipeline that has a `table`"},
    {TABLE "fields: {'': {}}", "4: give this field a name"},
    {"listen: {shm: ''}", "1: `shm` must be a socket's path"},
    {"pooler: true\n---\n[", "4: not valid YAML"},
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

Suite *test_suite(void)
{
    TCase *cases = tcase_create("config_mistakes");
    tcase_add_checked_fixture(cases, rig_set_up, rig_tear_down);
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_mistake_gives_its_line_and_the_fix, 0, COUNT_OF(mistakes));
    tcase_add_test(cases, aliases_cannot_fill_memory);
    tcase_add_loop_test(cases, rules_that_span_keys_are_checked_last, 0, COUNT_OF(wholes));
    Suite *suite = suite_create("config_mistakes");
    suite_add_tcase(suite, cases);
    return suite;
}
