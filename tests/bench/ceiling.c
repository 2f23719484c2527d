/* The ceiling: what bare libpq gets out of one prepared statement with many sorted keys, when
 * nobody has to be listened to or answered. Everything travels in binary.
 *
 * Each parameter is an array. $1 holds the keys, $2 the versions, and the rest never change,
 * except that an integer[] holds the keys' tenants. The statement must return or change one row for
 * each key. Prints the number of rows outside the timed period, then the report on those within it.
 */
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/cli/bench/load.h"
#include "proto/base/buffer.h"
#include "tests/bench/values.h"

enum {
    MAX_PARAMETERS = 32,
    MAX_CONNECTIONS = 16,
};

enum type_oid {
    OID_BOOLEAN = 16,
    OID_BIGINT = 20,
    OID_INTEGER = 23,
    OID_TEXT = 25,
    OID_TIMESTAMPTZ = 1184,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
};

struct race {
    const char *conninfo;
    const char *statement;
    uint32_t rows;
    uint32_t connections;
    uint32_t batch_keys;
    struct buffer text; /* the value of every text parameter but the key */
    int64_t start_us;   /* the end of the warm-up */
    int64_t end_us;
    pthread_mutex_t lock; /* over all below */
    struct load_report report;
    uint64_t untimed_operations;
};

struct runner {
    struct race *race;
    uint32_t index;
    uint64_t seed;
    pthread_t thread;
    PGconn *connection;
    int parameter_count;
    enum type_oid types[MAX_PARAMETERS];
    struct buffer arrays[MAX_PARAMETERS];
};

static enum type_oid element_type(Oid array_type)
{
    switch (array_type) {
    case 1000:
        return OID_BOOLEAN;
    case 1007:
        return OID_INTEGER;
    case 1009:
        return OID_TEXT;
    case 1016:
        return OID_BIGINT;
    case 1185:
        return OID_TIMESTAMPTZ;
    case 1231:
        return OID_NUMERIC;
    case 2951:
        return OID_UUID;
    default:
        errx(1, "cannot make up values for the type with OID %u", array_type);
    }
}

static void array_begin(struct buffer *array, enum type_oid type, uint32_t count)
{
    /* One dimension, no nulls, the elements' type, their count, and the first index. */
    const uint32_t header[] = {htobe32(1), 0, htobe32(type), htobe32(count), htobe32(1)};
    buffer_clear(array);
    buffer_append(array, header, sizeof header);
}

static void array_add(struct buffer *array, const void *value, uint32_t size)
{
    const uint32_t prefix = htobe32(size);
    buffer_append(array, &prefix, sizeof prefix);
    buffer_append(array, value, size);
}

static void array_add_integer(struct buffer *array, uint64_t integer)
{
    const uint64_t value = htobe64(integer);
    array_add(array, &value, sizeof value);
}

static void array_add_key(struct buffer *array, enum type_oid type, uint32_t number)
{
    if (type == OID_TEXT) {
        char key[] = VALUES_TEXT_KEY;
        values_spell_number(key + VALUES_TEXT_KEY_NUMBER_OFFSET, number);
        array_add(array, key, sizeof key - 1);
    } else if (type == OID_UUID) {
        const uint32_t key[] = {htobe32(number), htobe32(0x4000), htobe32(0x80000000), 0};
        array_add(array, key, sizeof key);
    } else if (type == OID_INTEGER) {
        const uint32_t tenant = htobe32(number % VALUES_TENANTS);
        array_add(array, &tenant, sizeof tenant);
    } else {
        array_add_integer(array, number);
    }
}

static void array_add_constant(struct buffer *array, enum type_oid type, const struct buffer *text)
{
    if (type == OID_TEXT) {
        array_add(array, text->data, text->size);
    } else if (type == OID_BOOLEAN) {
        array_add(array, "\1", 1);
    } else if (type == OID_NUMERIC) {
        /* 17.90: two digits in base 10,000, weight 0, positive, two decimal places. */
        const uint16_t price[] = {htobe16(2), 0, 0, htobe16(2), htobe16(17), htobe16(9000)};
        array_add(array, price, sizeof price);
    } else {
        array_add_integer(array, 123456);
    }
}

/* One key from each of many equal slices of the table gives uniform, distinct and sorted keys
 * with no sorting. Each connection has keys of its own, so none waits for another's row lock. */
static void draw_keys(struct runner *runner, int parameter, uint64_t *seed)
{
    const struct race *race = runner->race;
    const uint64_t own_keys = race->rows / race->connections;
    array_begin(&runner->arrays[parameter], runner->types[parameter], race->batch_keys);
    for (uint64_t slice = 0; slice < race->batch_keys; slice++) {
        const uint64_t first = own_keys * slice / race->batch_keys;
        const uint64_t count = own_keys * (slice + 1) / race->batch_keys - first;
        const uint64_t own_key = first + load_draw(seed, count) - 1;
        array_add_key(&runner->arrays[parameter], runner->types[parameter],
                      (uint32_t)(own_key * race->connections + runner->index + 1));
    }
}

static void raise_versions(struct runner *runner)
{
    const int64_t version = values_now_us();
    array_begin(&runner->arrays[1], OID_BIGINT, runner->race->batch_keys);
    for (uint32_t row = 0; row < runner->race->batch_keys; row++) {
        array_add_integer(&runner->arrays[1], version);
    }
}

static void draw_batch(struct runner *runner)
{
    for (int i = 1; i < runner->parameter_count; i++) {
        uint64_t same_seed = runner->seed;
        if (runner->types[i] == OID_INTEGER) {
            draw_keys(runner, i, &same_seed);
        } else if (i == 1) {
            raise_versions(runner);
        }
    }
    draw_keys(runner, 0, &runner->seed);
}

static PGresult *expect_success(const struct runner *runner, PGresult *result)
{
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        errx(1, "%s", PQerrorMessage(runner->connection));
    }
    return result;
}

static void runner_open(struct runner *runner)
{
    runner->connection = PQconnectdb(runner->race->conninfo);
    if (PQstatus(runner->connection) != CONNECTION_OK) {
        errx(1, "%s", PQerrorMessage(runner->connection));
    }
    PGconn *connection = runner->connection;
    PQclear(expect_success(runner, PQprepare(connection, "s", runner->race->statement, 0, NULL)));
    PGresult *description = expect_success(runner, PQdescribePrepared(connection, "s"));
    runner->parameter_count = PQnparams(description);
    if (runner->parameter_count < 1 || runner->parameter_count > MAX_PARAMETERS) {
        errx(2, "the statement must have 1 to %d parameters", MAX_PARAMETERS);
    }
    for (int i = 0; i < runner->parameter_count; i++) {
        runner->types[i] = element_type(PQparamtype(description, i));
        array_begin(&runner->arrays[i], runner->types[i], runner->race->batch_keys);
        for (uint32_t row = 0; row < runner->race->batch_keys; row++) {
            array_add_constant(&runner->arrays[i], runner->types[i], &runner->race->text);
        }
    }
    PQclear(description);
}

static void runner_close(struct runner *runner)
{
    for (int i = 0; i < runner->parameter_count; i++) {
        buffer_free(&runner->arrays[i]);
    }
    PQfinish(runner->connection);
}

/* Returns how many rows the statement found or changed. */
static uint64_t runner_execute(const struct runner *runner)
{
    const char *values[MAX_PARAMETERS];
    int sizes[MAX_PARAMETERS];
    int binary[MAX_PARAMETERS];
    for (int i = 0; i < runner->parameter_count; i++) {
        values[i] = runner->arrays[i].data;
        sizes[i] = (int)runner->arrays[i].size;
        binary[i] = 1;
    }
    PGresult *result =
        expect_success(runner, PQexecPrepared(runner->connection, "s", runner->parameter_count,
                                              values, sizes, binary, 1));
    const uint64_t rows = strtoull(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return rows;
}

/* A statement counts in the period in which it ends. */
static void race_record(struct race *race, uint64_t rows, int64_t sent_us, int64_t done_us)
{
    pthread_mutex_lock(&race->lock);
    if (done_us < race->start_us || done_us >= race->end_us) {
        race->untimed_operations += rows;
    } else {
        race->report.operations += race->batch_keys;
        race->report.by_status[CARPOOL_OK] += rows;
        race->report.by_status[CARPOOL_NOT_FOUND] += race->batch_keys - rows;
        race->report.errors += race->batch_keys - rows;
        histogram_add(&race->report.latency_ns, (done_us - sent_us) * 1000);
    }
    pthread_mutex_unlock(&race->lock);
}

static void *runner_run(void *context)
{
    struct runner *runner = context;
    runner_open(runner);
    for (int64_t done_us = 0; done_us < runner->race->end_us;) {
        draw_batch(runner);
        const int64_t sent_us = values_now_us();
        const uint64_t rows = runner_execute(runner);
        done_us = values_now_us();
        race_record(runner->race, rows, sent_us, done_us);
    }
    runner_close(runner);
    return NULL;
}

static void race_run(struct race *race)
{
    static struct runner runners[MAX_CONNECTIONS];
    for (uint32_t i = 0; i < race->connections; i++) {
        runners[i] = (struct runner){.race = race, .index = i, .seed = race->start_us * (i + 1)};
        if (pthread_create(&runners[i].thread, NULL, runner_run, &runners[i]) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    for (uint32_t i = 0; i < race->connections; i++) {
        pthread_join(runners[i].thread, NULL);
    }
}

int main(int argc, char **argv)
{
    static struct race race = {.lock = PTHREAD_MUTEX_INITIALIZER};
    if (argc != 9) {
        errx(2, "usage: CONNINFO STATEMENT ROWS CONNECTIONS BATCH_KEYS TEXT_BYTES WARM_UP_SECONDS "
                "SECONDS");
    }
    race.conninfo = argv[1];
    race.statement = argv[2];
    race.rows = strtoul(argv[3], NULL, 10);
    race.connections = strtoul(argv[4], NULL, 10);
    race.batch_keys = strtoul(argv[5], NULL, 10);
    if (race.connections < 1 || race.connections > MAX_CONNECTIONS ||
        race.rows / race.connections < race.batch_keys) {
        errx(2, "use 1 to %d connections, and a batch of rows or more for each", MAX_CONNECTIONS);
    }
    for (size_t size = strtoul(argv[6], NULL, 10); size > 0; size--) {
        buffer_append(&race.text, "x", 1);
    }
    race.report.seconds = strtod(argv[8], NULL);
    race.start_us = values_now_us() + (int64_t)(strtod(argv[7], NULL) * 1e6);
    race.end_us = race.start_us + (int64_t)(race.report.seconds * 1e6);
    race_run(&race);
    printf("%" PRIu64 "\n", race.untimed_operations);
    load_print_json(&race.report, stdout);
    return 0;
}
