/* The loads that `carpool bench` cannot make. Like it, this keeps 4,096 single-key calls of the
 * public client API in flight over shared memory, and prints one JSON report. */
#include <err.h>
#include <stdlib.h>

#include "client/cli/load.h"
#include "proto/text.h"
#include "tests/bench/values.h"

enum {
    IN_FLIGHT = 4096,
    MAX_FIELDS = 20,
    ROWS_PER_BAD_ROW = 1000,
    TENANTS = 10000,
    PRODUCERS = 1000,
};

struct maker;

struct workload {
    const char *name;
    enum carpool_kind kind;
    enum carpool_op op;
    void (*add_key)(struct maker *maker);
    void (*add_values)(struct maker *maker); /* NULL if the key is all */
    bool visits_each_key_once;
};

/* Holds the request that is being made. */
struct maker {
    const struct workload *workload;
    uint64_t keys;
    uint64_t seed;
    uint64_t made;
    char text_key[sizeof VALUES_TEXT_KEY];
    char uuid_key[sizeof VALUES_UUID_KEY];
    char producers[PRODUCERS][sizeof "bench-1000"];
    int64_t first_sequence;
    int64_t sequence;
    struct carpool_field fields[MAX_FIELDS];
    struct carpool_item item;
    struct carpool_request request;
};

static void add(struct maker *maker, const char *name, struct carpool_value value)
{
    maker->fields[maker->item.field_count++] = carpool_named(name, value);
}

static void add_key_part(struct maker *maker, uint64_t part)
{
    add(maker, "", carpool_integer((int64_t)part));
}

static uint64_t draw(struct maker *maker)
{
    return load_draw(&maker->seed, maker->keys);
}

/* Visits each of 1 to `count` once in `count` steps, scattered: the factor is a larger prime. */
static uint64_t scatter(uint64_t step, uint64_t count)
{
    return step % count * 2654435761U % count + 1;
}

static void random_key(struct maker *maker)
{
    add_key_part(maker, draw(maker));
}

static void new_key(struct maker *maker)
{
    add_key_part(maker, maker->keys + load_draw(&maker->seed, UINT64_C(1) << 62));
}

static void unvisited_key(struct maker *maker)
{
    add_key_part(maker, scatter(maker->made, maker->keys));
}

static void tenant_key(struct maker *maker)
{
    const uint64_t number = draw(maker);
    add_key_part(maker, number % TENANTS);
    add_key_part(maker, number);
}

static void text_key(struct maker *maker)
{
    values_spell_number(maker->text_key + VALUES_TEXT_KEY_NUMBER_OFFSET, draw(maker));
    add(maker, "", carpool_string(maker->text_key));
}

static void uuid_key(struct maker *maker)
{
    values_spell_number(maker->uuid_key, draw(maker));
    add(maker, "", carpool_string(maker->uuid_key));
}

/* The six operations take turns, and each has a key that lets it succeed: updates keep to the lower
 * half of the table, and in the upper half inserts put back what was deleted a while before. */
static void mixed_key(struct maker *maker)
{
    const uint64_t half = maker->keys / 2;
    const uint64_t turn = maker->made / CARPOOL_OP_COUNT;
    maker->item.op = maker->made % CARPOOL_OP_COUNT;
    if (maker->item.op == CARPOOL_DELETE) {
        add_key_part(maker, half + scatter(turn, half));
    } else if (maker->item.op != CARPOOL_INSERT) {
        add_key_part(maker, load_draw(&maker->seed, half));
    } else if (turn < IN_FLIGHT) {
        new_key(maker);
    } else {
        add_key_part(maker, half + scatter(turn - IN_FLIGHT, half));
    }
}

static void add_price(struct maker *maker, const char *price)
{
    add(maker, "version", carpool_integer(values_now_us()));
    add(maker, "price", carpool_decimal(price));
}

static void price(struct maker *maker)
{
    if (maker->item.op != CARPOOL_DELETE) {
        add_price(maker, "17.90");
    }
}

/* The producers take turns, so that a full batch has a write of each: the ledger's worst case. */
static void producers_price(struct maker *maker)
{
    maker->request.producer = maker->producers[maker->made % PRODUCERS];
    maker->sequence = maker->first_sequence + (int64_t)(maker->made / PRODUCERS);
    maker->item.sequence = &maker->sequence;
    price(maker);
}

static void add_dated_price(struct maker *maker, const char *price, const char *date)
{
    add_price(maker, price);
    add(maker, "valid_from", carpool_string(date));
}

static bool is_bad_row(const struct maker *maker)
{
    return maker->made % ROWS_PER_BAD_ROW == ROWS_PER_BAD_ROW - 1;
}

static void dated_price(struct maker *maker)
{
    add_dated_price(maker, "17.90", "2020-02-20");
}

static void sometimes_negative_price(struct maker *maker)
{
    add_dated_price(maker, is_bad_row(maker) ? "-17.90" : "17.90", "2020-02-20");
}

static void sometimes_impossible_date(struct maker *maker)
{
    add_dated_price(maker, "17.90", is_bad_row(maker) ? "2020-02-30" : "2020-02-20");
}

static void wide_row(struct maker *maker)
{
    static const char *const integers[] = {"i1", "i2", "i3", "i4", "i5", "i6"};
    static const char *const texts[] = {"t1", "t2", "t3", "t4", "t5", "t6"};
    add(maker, "version", carpool_integer(values_now_us()));
    for (size_t i = 0; i < COUNT_OF(integers); i++) {
        add(maker, integers[i], carpool_integer(123456));
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        add(maker, texts[i], carpool_string(VALUES_TEXT));
    }
    add(maker, "n1", carpool_decimal("17.90"));
    add(maker, "n2", carpool_decimal("17.90"));
    add(maker, "n3", carpool_decimal("17.90"));
    add(maker, "b1", carpool_boolean(true));
    add(maker, "b2", carpool_boolean(true));
    add(maker, "seen_at", carpool_string("2020-02-20T12:00:00Z"));
}

static const struct workload workloads[] = {
    {"read", CARPOOL_QUERY, CARPOOL_UPSERT, random_key, NULL, false},
    {"upsert", CARPOOL_UPDATE, CARPOOL_UPSERT, random_key, price, false},
    {"producers", CARPOOL_UPDATE, CARPOOL_UPSERT, random_key, producers_price, false},
    {"upsert_replace", CARPOOL_UPDATE, CARPOOL_UPSERT_REPLACE, random_key, price, false},
    {"insert", CARPOOL_UPDATE, CARPOOL_INSERT, new_key, price, false},
    {"merge", CARPOOL_UPDATE, CARPOOL_MERGE, random_key, price, false},
    {"replace", CARPOOL_UPDATE, CARPOOL_REPLACE, random_key, price, false},
    {"delete", CARPOOL_UPDATE, CARPOOL_DELETE, unvisited_key, NULL, true},
    {"mix", CARPOOL_UPDATE, CARPOOL_UPSERT, mixed_key, price, false},
    {"clean", CARPOOL_UPDATE, CARPOOL_UPSERT, random_key, dated_price, false},
    {"bad_check", CARPOOL_UPDATE, CARPOOL_UPSERT, random_key, sometimes_negative_price, false},
    {"bad_date", CARPOOL_UPDATE, CARPOOL_UPSERT, random_key, sometimes_impossible_date, false},
    {"tenant_read", CARPOOL_QUERY, CARPOOL_UPSERT, tenant_key, NULL, false},
    {"tenant_write", CARPOOL_UPDATE, CARPOOL_UPSERT, tenant_key, price, false},
    {"text_read", CARPOOL_QUERY, CARPOOL_UPSERT, text_key, NULL, false},
    {"text_write", CARPOOL_UPDATE, CARPOOL_UPSERT, text_key, wide_row, false},
    {"uuid_read", CARPOOL_QUERY, CARPOOL_UPSERT, uuid_key, NULL, false},
    {"uuid_write", CARPOOL_UPDATE, CARPOOL_UPSERT, uuid_key, wide_row, false},
};

static const struct workload *workload_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (strcmp(workloads[i].name, name) == 0) {
            return &workloads[i];
        }
    }
    errx(2, "there is no workload named %s", name);
}

static const struct carpool_request *next_request(void *context)
{
    struct maker *maker = context;
    const struct workload *workload = maker->workload;
    if (workload->visits_each_key_once && maker->made == maker->keys) {
        return NULL;
    }
    maker->item = (struct carpool_item){.fields = maker->fields, .op = workload->op};
    workload->add_key(maker);
    if (workload->add_values != NULL) {
        workload->add_values(maker);
    }
    maker->made++;
    return &maker->request;
}

int main(int argc, char **argv)
{
    static struct maker maker = {.text_key = VALUES_TEXT_KEY, .uuid_key = VALUES_UUID_KEY};
    static struct load_report report;
    if (argc != 6) {
        errx(2, "usage: SOCKET PIPELINE WORKLOAD KEYS SECONDS");
    }
    maker.workload = workload_named(argv[3]);
    maker.keys = strtoull(argv[4], NULL, 10);
    if (maker.keys < 2) {
        errx(2, "use two keys or more");
    }
    maker.seed = values_now_us();
    maker.first_sequence = values_now_us();
    for (int i = 0; i < PRODUCERS; i++) {
        (void)snprintf(maker.producers[i], sizeof maker.producers[i], "bench-%d", i);
    }
    maker.request = (struct carpool_request){
        .kind = maker.workload->kind, .pipeline = argv[2], .items = &maker.item, .item_count = 1};
    const struct load_plan plan = {.in_flight = IN_FLIGHT,
                                   .seconds = strtod(argv[5], NULL),
                                   .next = next_request,
                                   .context = &maker};
    struct carpool_client *client = carpool_open(&(struct carpool_options){.shm = argv[1]});
    if (client == NULL || !load_run(client, &plan, &report)) {
        err(1, "cannot run the load");
    }
    carpool_close(client);
    load_print_json(&report, stdout);
    return 0;
}
