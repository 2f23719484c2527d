#include "tests/bench/workloads.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/load.h"
#include "proto/base/text.h"
#include "tests/bench/values.h"

enum {
    IN_FLIGHT = 4096,
    MAX_FIELDS = 20,
    ROWS_PER_BAD_ROW = 1000,
    PRODUCERS = 1000,
    MAX_PIPELINES = 100,
};

struct workload {
    const char *name;
    uint32_t write_percent; /* of the requests; the others are reads */
    enum carpool_op op;
    void (*add_key)(struct maker *maker);
    void (*add_values)(struct maker *maker); /* NULL if the key is all */
    bool visits_each_key_once;
};

/* Holds the request that is being made. */
struct maker {
    const struct workload *workload;
    struct workload_shape shape;
    uint64_t seed;
    uint64_t first_step;
    uint64_t made; /* items */
    char *body;
    char pipelines[MAX_PIPELINES][sizeof "prices-100"];
    char text_key[sizeof VALUES_TEXT_KEY];
    char uuid_key[sizeof VALUES_UUID_KEY];
    char producers[PRODUCERS][sizeof "bench-1000"];
    int64_t first_sequence;
    int64_t sequence;
    struct carpool_field *fields; /* of all items, one after another */
    size_t field_count;
    struct carpool_item *items;
    struct carpool_item *item; /* the one being made */
    struct carpool_request request;
};

static void add(struct maker *maker, const char *name, struct carpool_value value)
{
    maker->fields[maker->field_count++] = carpool_named(name, value);
    maker->item->field_count++;
}

static void add_key_part(struct maker *maker, uint64_t part)
{
    add(maker, "", carpool_integer((int64_t)part));
}

static uint64_t draw(struct maker *maker)
{
    return load_draw(&maker->seed, maker->shape.keys);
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
    add_key_part(maker, maker->shape.keys + load_draw(&maker->seed, UINT64_C(1) << 62));
}

static void unvisited_key(struct maker *maker)
{
    add_key_part(maker, scatter(maker->first_step + maker->made, maker->shape.keys));
}

static void sometimes_new_key(struct maker *maker)
{
    if (maker->made % 2 == 0) {
        new_key(maker);
    } else {
        random_key(maker);
    }
}

/* Zipf's law: rank r is drawn about 1/r as often as the first. Hot keys are not neighbours. */
static void skewed_key(struct maker *maker)
{
    const double uniform = (double)load_draw(&maker->seed, UINT32_MAX) / UINT32_MAX;
    const uint64_t rank = (uint64_t)pow((double)maker->shape.keys, uniform);
    add_key_part(maker, scatter(rank, maker->shape.keys));
}

/* Pipelines stand for tables, so no two of them share a row. */
static void pipelines_key(struct maker *maker)
{
    const uint64_t count = maker->shape.pipelines;
    const uint64_t own_key = load_draw(&maker->seed, maker->shape.keys / count);
    maker->request.pipeline = maker->pipelines[maker->made % count];
    add_key_part(maker, own_key * count - maker->made % count);
}

static void tenant_key(struct maker *maker)
{
    const uint64_t number = draw(maker);
    add_key_part(maker, number % VALUES_TENANTS);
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
    const uint64_t half = maker->shape.keys / 2;
    const uint64_t turn = maker->made / CARPOOL_OP_COUNT;
    maker->item->op = maker->made % CARPOOL_OP_COUNT;
    if (maker->item->op == CARPOOL_DELETE) {
        add_key_part(maker, half + scatter(turn, half));
    } else if (maker->item->op != CARPOOL_INSERT) {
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
    if (maker->item->op != CARPOOL_DELETE) {
        add_price(maker, "17.90");
    }
}

/* The producers take turns, so that a full batch has a write of each: the ledger's worst case. */
static void producers_price(struct maker *maker)
{
    maker->request.producer = maker->producers[maker->made % PRODUCERS];
    maker->sequence = maker->first_sequence + (int64_t)(maker->made / PRODUCERS);
    maker->item->sequence = &maker->sequence;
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

static void body(struct maker *maker)
{
    add(maker, "version", carpool_integer(values_now_us()));
    add(maker, "body", carpool_sized(CARPOOL_TEXT, maker->body, maker->shape.value_bytes));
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
    {"read", 0, CARPOOL_UPSERT, random_key, NULL, false},
    {"write", 100, CARPOOL_UPSERT, random_key, price, false},
    {"producers", 100, CARPOOL_UPSERT, random_key, producers_price, false},
    {"upsert_replace", 100, CARPOOL_UPSERT_REPLACE, random_key, price, false},
    {"insert", 100, CARPOOL_INSERT, new_key, price, false},
    {"merge", 100, CARPOOL_MERGE, random_key, price, false},
    {"replace", 100, CARPOOL_REPLACE, random_key, price, false},
    {"delete", 100, CARPOOL_DELETE, unvisited_key, NULL, true},
    {"mix", 100, CARPOOL_UPSERT, mixed_key, price, false},
    {"clean", 100, CARPOOL_UPSERT, random_key, dated_price, false},
    {"bad_check", 100, CARPOOL_UPSERT, random_key, sometimes_negative_price, false},
    {"bad_date", 100, CARPOOL_UPSERT, random_key, sometimes_impossible_date, false},
    {"tenant_read", 0, CARPOOL_UPSERT, tenant_key, NULL, false},
    {"tenant_write", 100, CARPOOL_UPSERT, tenant_key, price, false},
    {"text_read", 0, CARPOOL_UPSERT, text_key, NULL, false},
    {"text_write", 100, CARPOOL_UPSERT, text_key, wide_row, false},
    {"uuid_read", 0, CARPOOL_UPSERT, uuid_key, NULL, false},
    {"uuid_write", 100, CARPOOL_UPSERT, uuid_key, wide_row, false},
    {"distinct_read", 0, CARPOOL_UPSERT, unvisited_key, NULL, false},
    {"distinct_write", 100, CARPOOL_UPSERT, unvisited_key, price, false},
    {"body_read", 0, CARPOOL_UPSERT, unvisited_key, NULL, false},
    {"body_write", 100, CARPOOL_UPSERT, unvisited_key, body, false},
    {"pipelines_read", 0, CARPOOL_UPSERT, pipelines_key, NULL, false},
    {"pipelines_write", 100, CARPOOL_UPSERT, pipelines_key, price, false},
    {"skewed_read", 0, CARPOOL_UPSERT, skewed_key, NULL, false},
    {"skewed_write", 100, CARPOOL_UPSERT, skewed_key, price, false},
    {"writes_5", 5, CARPOOL_UPSERT, random_key, price, false},
    {"writes_50", 50, CARPOOL_UPSERT, random_key, price, false},
    {"all_new", 100, CARPOOL_UPSERT, new_key, price, false},
    {"half_new", 100, CARPOOL_UPSERT, sometimes_new_key, price, false},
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

static void make_item(struct maker *maker, struct carpool_item *item)
{
    const struct workload *workload = maker->workload;
    *item = (struct carpool_item){.fields = maker->fields + maker->field_count, .op = workload->op};
    maker->item = item;
    workload->add_key(maker);
    if (maker->request.kind == CARPOOL_UPDATE && workload->add_values != NULL) {
        workload->add_values(maker);
    }
    maker->made++;
}

const struct carpool_request *workloads_next(void *context)
{
    struct maker *maker = context;
    const struct workload *workload = maker->workload;
    if (workload->visits_each_key_once && maker->made >= maker->shape.keys) {
        return NULL;
    }
    const bool is_write = maker->made * workload->write_percent % 100 < workload->write_percent;
    maker->request.kind = is_write ? CARPOOL_UPDATE : CARPOOL_QUERY;
    maker->field_count = 0;
    for (uint32_t i = 0; i < maker->shape.list_length; i++) {
        make_item(maker, &maker->items[i]);
    }
    return &maker->request;
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory == NULL) {
        errx(1, "out of memory");
    }
    return memory;
}

static void spell_names(struct maker *maker)
{
    memcpy(maker->text_key, VALUES_TEXT_KEY, sizeof VALUES_TEXT_KEY);
    memcpy(maker->uuid_key, VALUES_UUID_KEY, sizeof VALUES_UUID_KEY);
    for (int i = 0; i < PRODUCERS; i++) {
        (void)snprintf(maker->producers[i], sizeof maker->producers[i], "bench-%d", i);
    }
    memcpy(maker->pipelines[0], "prices", sizeof "prices");
    for (int i = 1; i < MAX_PIPELINES; i++) {
        (void)snprintf(maker->pipelines[i], sizeof maker->pipelines[i], "prices-%d", i);
    }
}

struct maker *workloads_open(const struct workload_shape *shape, uint64_t seed)
{
    if (shape->keys < 2 || shape->list_length < 1 || shape->pipelines < 1 ||
        shape->pipelines > MAX_PIPELINES) {
        errx(2, "use two keys or more, an item or more, and 1 to %d pipelines", MAX_PIPELINES);
    }
    struct maker *maker = allocate(1, sizeof *maker);
    maker->workload = workload_named(shape->name);
    maker->shape = *shape;
    maker->seed = seed;
    maker->first_step = draw(maker);
    maker->first_sequence = values_now_us();
    maker->body = memset(allocate(shape->value_bytes + 1, 1), 'x', shape->value_bytes);
    maker->items = allocate(shape->list_length, sizeof *maker->items);
    maker->fields = allocate(shape->list_length, MAX_FIELDS * sizeof *maker->fields);
    maker->request = (struct carpool_request){
        .pipeline = maker->pipelines[0], .items = maker->items, .item_count = shape->list_length};
    spell_names(maker);
    return maker;
}
