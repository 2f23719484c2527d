#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/sim.h"
#include "tests/unit/suite.h"

enum {
    DEFAULT_RUNS = 100,
    BUSY_STEPS = 2000,
    MOST_STEPS = 100 * BUSY_STEPS,
    LATEST_EXPIRY_US = 20000,
};

#define COLUMN(spelling, field_type)                                                              \
    {                                                                                             \
        .name = {spelling, sizeof(spelling) - 1}, .column = (spelling), .type = (field_type),     \
        .sql_type = "", .lowest = INT64_MIN, .highest = INT64_MAX, .input = true, .output = true, \
    }

const struct field sim_fields[COLUMN_COUNT] = {
    COLUMN("tenant", FIELD_INTEGER),  COLUMN("name", FIELD_TEXT),
    COLUMN("version", FIELD_INTEGER), COLUMN("left", FIELD_INTEGER),
    COLUMN("right", FIELD_INTEGER),
};

uint32_t sim_draw(struct sim *sim, size_t limit)
{
    return (uint32_t)(erand48(sim->random) * (double)limit);
}

bool sim_chance(struct sim *sim, unsigned percent)
{
    return sim_draw(sim, 100) < percent;
}

static void draw_partitions(struct sim *sim, struct pipeline_settings *settings)
{
    static char *partition_by[] = {"tenant"};
    static char tenant[] = {'0' + NAMED_TENANT, '\0'};
    static struct partition_delay named = {tenant, LONGEST_DELAY_US};
    settings->partition_by = (struct names){partition_by, 1};
    settings->partitions = sim_chance(sim, 30) ? 2 : 0;
    settings->partition_delays = &named;
    settings->partition_delay_count = 1;
}

static void draw_settings(struct sim *sim, struct pipeline_settings *settings)
{
    settings->batch_size = 1 + sim_draw(sim, 16);
    settings->max_concurrency = 1 + sim_draw(sim, 3);
    settings->borrows_slots = sim_chance(sim, 50);
    settings->capacity = 1 + sim_draw(sim, sim_chance(sim, 50) ? 8 : 200);
    settings->when_full = sim_chance(sim, 25) ? WHEN_FULL_FAIL : WHEN_FULL_WAIT;
    settings->timeout_us = sim_chance(sim, 30) ? 50000 : 30000000;
    settings->deduplicate = sim_chance(sim, 80);
    settings->max_delay_us = sim_chance(sim, 30) ? sim_draw(sim, LONGEST_DELAY_US) : 0;
    if (sim_chance(sim, 50)) {
        draw_partitions(sim, settings);
    }
}

static void add_table(struct sim *sim, struct table *table, char *name)
{
    table->sim = sim;
    table->settings.name = name;
    draw_settings(sim, &table->settings);
    const bool is_serial = sim_chance(sim, 30);
    const bool is_unconstrained = !is_serial && sim_chance(sim, 50);
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        table->fields[column] = sim_fields[column];
        table->fields[column].is_unconstrained = is_unconstrained;
    }
    table->schema = (struct schema){
        .kind = SCHEMA_TABLE,
        .source = name,
        .fields = table->fields,
        .field_count = COLUMN_COUNT,
        .key_count = COLUMN_VERSION,
        .version = COLUMN_VERSION,
        .exact_key = sim_chance(sim, 70),
        .repeats_keys = sim_chance(sim, 80),
        .is_serial = is_serial,
        .readable = true,
        .writable = true,
    };
    database_init(table);
    REQUIRE(sim, !core_add_pipeline(sim->core, &table->settings, &table->schema, &table->handler));
}

static void begin(struct sim *sim, uint64_t seed)
{
    static char *const names[PIPELINES] = {"first", "second"};
    /* Neighbouring seeds would otherwise begin with nearly the same draws. */
    const uint64_t mixed = seed * 0x9e3779b97f4a7c15U >> 16;
    *sim = (struct sim){.seed = seed, .now_us = 1000000, .core = core_new()};
    memcpy(sim->random, &mixed, sizeof sim->random);
    sim->connections = 1 + sim_draw(sim, MOST_CONNECTIONS);
    sim->headroom.has_spare_room = sim_chance(sim, 70);
    sim->headroom.round_trip_us = sim_draw(sim, 600);
    sim->key_count = sim_chance(sim, 30) ? 2 : KEYS;
    sim->trouble_percent = sim_draw(sim, 8);
    sim->upsert_percent = sim_draw(sim, 100);
    sim->atomic_percent = sim_chance(sim, 30) ? 50 : 0;
    callers_init(sim);
    for (size_t i = 0; i < PIPELINES; i++) {
        add_table(sim, &sim->tables[i], names[i]);
    }
    core_set_time(sim->core, sim->now_us);
    if (sim_chance(sim, 50)) {
        struct table *cached = &sim->tables[0];
        cached->cache_settings =
            (struct cache_settings){.ttl_us = 100000, .max_size_bytes = 64 << 10};
        core_add_cache(sim->core, cached->settings.name, &cached->cache_settings);
    }
}

static bool was_ever_sent(const struct order *order)
{
    for (uint32_t i = 0; i < order->count; i++) {
        if (order->errands[i].sent) {
            return true;
        }
    }
    return order->kind == CARPOOL_QUERY; /* it may have shared another's entry, unseen */
}

/* Its writes may have had to wait for others, but a delay counts from a call's arrival. */
static bool may_be_delayed(const struct sim *sim, const struct order *order)
{
    return sim->now_us < order->sent_us + LONGEST_DELAY_US;
}

/* Only a delay may keep a call waiting while the database has nothing to do. */
static void check_nobody_is_forgotten(const struct sim *sim)
{
    LIST_EACH (link, &sim->open_orders) {
        const struct order *order = order_of(link);
        REQUIRE(sim, sim->now_us <= order->over_us + LATEST_EXPIRY_US || was_ever_sent(order));
        if (sim->batch_count == 0) {
            REQUIRE(sim, order->kind == CARPOOL_UPDATE && !sim->stopped);
            /* The younger ones may also be waiting for room. */
            REQUIRE(sim, link != sim->open_orders.next || may_be_delayed(sim, order));
        }
    }
}

static void check_full_lanes_refuse(const struct sim *sim, const struct table *table,
                                    enum carpool_kind kind)
{
    const enum direction direction = kind == CARPOOL_QUERY ? DIRECTION_READ : DIRECTION_WRITE;
    const size_t number = (size_t)(table - sim->tables);
    const uint64_t queued = core_counters(sim->core, number)->lanes[direction].queued;
    uint64_t calls = 0;
    uint64_t items = 0;
    LIST_EACH (link, &sim->open_orders) {
        const struct order *order = order_of(link);
        if (order->table == table && order->kind == kind) {
            calls += order->count > 0;
            items += order->count;
        }
    }
    REQUIRE(sim, queued >= calls && queued <= items);
    REQUIRE(sim, queued <= table->settings.capacity || calls == 1 ||
                     table->settings.when_full == WHEN_FULL_WAIT);
}

static void dispatch(struct sim *sim)
{
    core_dispatch(sim->core);
    /* A batch that fails as it starts makes expiry due. Any more than that would be a spin. */
    if (core_next_due_us(sim->core) <= sim->now_us) {
        core_dispatch(sim->core);
    }
    REQUIRE(sim, core_next_due_us(sim->core) > sim->now_us);
    check_nobody_is_forgotten(sim);
    for (size_t i = 0; i < PIPELINES; i++) {
        check_full_lanes_refuse(sim, &sim->tables[i], CARPOOL_QUERY);
        check_full_lanes_refuse(sim, &sim->tables[i], CARPOOL_UPDATE);
    }
}

/* Ends a turn as the engine does, which then sleeps no longer than core asks. */
static void pass_time(struct sim *sim)
{
    dispatch(sim);
    const int64_t wanted_us = sim->now_us + sim_draw(sim, sim_chance(sim, 5) ? 30000 : 500);
    const int64_t due_us = core_next_due_us(sim->core);
    sim->now_us = wanted_us < due_us ? wanted_us : due_us;
    core_set_time(sim->core, sim->now_us);
}

static void change_a_lock(struct sim *sim)
{
    struct table *table = &sim->tables[sim_draw(sim, PIPELINES)];
    table->keys[sim_draw(sim, sim->key_count)].locked = sim_chance(sim, 3 * sim->trouble_percent);
}

static void finish_some(struct sim *sim)
{
    for (uint32_t count = sim_draw(sim, sim->batch_count + 1); count > 0; count--) {
        database_finish_one(sim);
    }
}

/* Callers come in bursts, so that a run sees both long queues and empty ones. */
static void take_step(struct sim *sim, bool with_callers)
{
    const unsigned eagerness = sim->step / 100 % 3 == 0 ? 60 : 5;
    sim->step++;
    if (with_callers && sim_chance(sim, eagerness)) {
        callers_send(sim);
    } else if (with_callers && sim_chance(sim, 1)) {
        (sim_chance(sim, 70) ? callers_cancel : callers_set_delay)(sim);
    } else {
        change_a_lock(sim);
        finish_some(sim);
        pass_time(sim);
    }
}

static void wind_down(struct sim *sim)
{
    if (sim_chance(sim, 50)) {
        sim->stopped = true;
        core_stop(sim->core);
    }
    while (!list_is_empty(&sim->open_orders) || sim->batch_count > 0) {
        REQUIRE(sim, !core_is_idle(sim->core) && sim->step < MOST_STEPS);
        take_step(sim, sim->stopped);
    }
    REQUIRE(sim, core_is_idle(sim->core));
}

static void check_counters(const struct table *table, const struct pipeline_counters *counters)
{
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        const struct lane_counters *lane = &counters->lanes[direction];
        const uint64_t *counted = lane->items[table->sim->origin.door];
        REQUIRE(table->sim, lane->queued == 0 && lane->batches_in_flight == 0);
        REQUIRE(table->sim, memcmp(counted, table->answered[direction], sizeof *lane->items) == 0);
    }
}

static void end(struct sim *sim)
{
    for (size_t i = 0; i < PIPELINES; i++) {
        struct table *table = &sim->tables[i];
        check_counters(table, core_counters(sim->core, i));
        for (size_t key = 0; key < COUNT_OF(table->keys); key++) {
            model_check_key(sim, &table->keys[key]);
            buffer_free(&table->keys[key].states);
            buffer_free(&table->keys[key].writes);
        }
    }
    LIST_EACH (link, &sim->closed_orders) {
        free(order_of(link));
    }
    core_free(sim->core);
}

START_TEST(core_keeps_its_promises)
{
    struct sim sim;
    begin(&sim, (uint64_t)_i);
    while (sim.step < BUSY_STEPS) {
        take_step(&sim, true);
    }
    wind_down(&sim);
    end(&sim);
}

static int number_from(const char *variable, int fallback)
{
    const char *given = getenv(variable);
    return given != NULL ? (int)strtol(given, NULL, 10) : fallback;
}

/* The seed is the loop's index, so Check names it even for a run that crashes. */
Suite *test_suite(void)
{
    const int first = number_from("SIM_SEED", 1);
    const int runs = number_from("SIM_RUNS", DEFAULT_RUNS);
    printf("seeds %d to %d\n", first, first + runs - 1);
    TCase *cases = tcase_create("sim");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, core_keeps_its_promises, first, first + runs);
    Suite *suite = suite_create("sim");
    suite_add_tcase(suite, cases);
    return suite;
}
