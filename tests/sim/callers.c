/* It speaks to core in records, as a door does. */
#include "server/base/memory.h"
#include "tests/sim/sim.h"

#define TOO_LATE_MESSAGE "too little time was left after waiting for room; not applied"

enum {
    LONGEST_TIMEOUT_MS = 40,
    VERSION_SPREAD = 6,
};

static void put_integer(struct buffer *record, struct carpool_text name, int64_t integer)
{
    row_put_field(record, name, &(struct carpool_value){CARPOOL_INTEGER, integer, {0}});
}

static void put_text(struct buffer *record, struct carpool_text name, char letter)
{
    row_put_field(record, name, &(struct carpool_value){CARPOOL_TEXT, 0, {&letter, 1}});
}

static void put_key(struct table *table, struct buffer *record, size_t key)
{
    const bool upper = !table->schema.exact_key && sim_chance(table->sim, 50);
    put_integer(record, text_of(""), key == KEYS ? POISON : (int64_t)(key / NAMES));
    put_text(record, text_of(""), (char)((upper ? 'A' : 'a') + key % NAMES));
}

static void put_errand(struct table *table, struct buffer *record, const struct errand *errand)
{
    const struct write *write = &errand->write;
    request_put_item(record, &(struct request_item){
                                 .op = write->op,
                                 .return_row = write->return_row,
                                 .has_expected = write->expected != ABSENT,
                                 .expected = {.type = CARPOOL_INTEGER, .integer = write->expected},
                             });
    const size_t start = row_begin(record);
    put_key(table, record, errand->key);
    for (enum column column = COLUMN_VERSION; column < COLUMN_COUNT; column++) {
        if (write->values[column] != ABSENT) {
            put_integer(record, sim_fields[column].name, write->values[column]);
        }
    }
    if (errand->malformed) {
        put_integer(record, text_of("no such field"), 1);
    }
    row_end(record, start);
}

static int64_t draw_version(struct sim *sim)
{
    sim->version += sim_chance(sim, 20);
    return sim->version + sim_draw(sim, VERSION_SPREAD);
}

static struct write draw_write(const struct table *table)
{
    struct sim *sim = table->sim;
    struct write write = {.op = CARPOOL_UPSERT};
    if (!sim_chance(sim, sim->upsert_percent)) {
        write.op = sim_draw(sim, CARPOOL_OP_COUNT);
        write.return_row = sim_chance(sim, 30);
        write.expected =
            write.op != CARPOOL_INSERT && sim_chance(sim, 30) ? draw_version(sim) : ABSENT;
    }
    if (write.op != CARPOOL_DELETE) {
        const bool poisoned =
            !table->fields[COLUMN_LEFT].is_unconstrained && sim_chance(sim, sim->trouble_percent);
        write.values[COLUMN_VERSION] = draw_version(sim);
        write.values[COLUMN_LEFT] = poisoned ? POISON : (int64_t)sim_draw(sim, INT32_MAX);
        write.values[COLUMN_RIGHT] = sim_chance(sim, 15) ? sim_draw(sim, INT32_MAX) : ABSENT;
    }
    return write;
}

static void draw_errand(struct order *order, struct errand *errand)
{
    struct sim *sim = order->table->sim;
    errand->key = sim_chance(sim, sim->trouble_percent / 2) ? KEYS : sim_draw(sim, sim->key_count);
    errand->malformed = sim_chance(sim, sim->trouble_percent / 2);
    struct key_state *key = &order->table->keys[errand->key];
    errand->first_state = key_state_count(key) - 1;
    if (order->kind == CARPOOL_UPDATE) {
        errand->write = draw_write(order->table);
        buffer_append(&key->writes, &errand, sizeof errand);
    }
    errand->poisoned = errand->key == KEYS || errand->write.values[COLUMN_LEFT] == POISON;
}

static struct order *begin_order(struct sim *sim, enum carpool_kind kind, uint32_t count,
                                 struct buffer *record)
{
    struct order *order = memory_new(1, sizeof *order + count * sizeof *order->errands);
    struct table *table = &sim->tables[sim_draw(sim, PIPELINES)];
    const uint32_t own_ms = sim_chance(sim, 15) ? 1 + sim_draw(sim, LONGEST_TIMEOUT_MS) : 0;
    *order = (struct order){
        .table = table,
        .kind = kind,
        .step = sim->step,
        .sent_us = sim->now_us,
        .over_us = sim->now_us + (own_ms > 0 ? own_ms * 1000 : table->settings.timeout_us),
        .after_stop = sim->stopped,
        .count = count,
    };
    request_put_header(record, &(struct request){.tag = sim->step,
                                                 .kind = kind,
                                                 .timeout_ms = own_ms,
                                                 .item_count = count,
                                                 .pipeline = text_of(table->settings.name)});
    return order;
}

static void submit(struct sim *sim, struct order *order, struct buffer *record)
{
    order->call = call_new(buffer_text(record));
    order->call->context = order;
    order->call->is_atomic = order->is_atomic;
    buffer_free(record);
    list_append(&sim->open_orders, &order->link);
    core_submit(sim->core, order->call, &sim->origin);
}

void callers_send(struct sim *sim)
{
    const enum carpool_kind kind = sim_chance(sim, 30) ? CARPOOL_QUERY : CARPOOL_UPDATE;
    const uint32_t count = sim_chance(sim, 25) ? sim_draw(sim, LONGEST_LIST + 1) : 1;
    struct buffer record = {0};
    struct order *order = begin_order(sim, kind, count, &record);
    for (uint32_t i = 0; i < count; i++) {
        draw_errand(order, &order->errands[i]);
        put_errand(order->table, &record, &order->errands[i]);
    }
    order->is_atomic = kind == CARPOOL_UPDATE && sim_chance(sim, sim->atomic_percent);
    submit(sim, order, &record);
}

void callers_set_delay(struct sim *sim)
{
    struct buffer record = {0};
    struct order *order = begin_order(sim, CARPOOL_SET_MAX_DELAY, 1, &record);
    request_put_item(&record, &(struct request_item){0});
    const size_t start = row_begin(&record);
    const int64_t delay_us = sim_chance(sim, 50) ? 0 : sim_draw(sim, LONGEST_DELAY_US);
    put_integer(&record, text_of("delay_us"), delay_us);
    if (order->table->settings.partition_by.count > 0 && sim_chance(sim, 50)) {
        put_text(&record, text_of("partition"), '0' + NAMED_TENANT);
    }
    row_end(&record, start);
    submit(sim, order, &record);
}

void callers_cancel(struct sim *sim)
{
    LIST_EACH (link, &sim->open_orders) {
        struct order *order = order_of(link);
        if (sim_chance(sim, 10)) {
            order->over_us = order->over_us < sim->now_us ? order->over_us : sim->now_us;
            core_cancel(order->call);
        }
    }
}

static struct row read_row(const struct sim *sim, struct carpool_rows rows)
{
    struct carpool_row given;
    struct row row = {.exists = carpool_rows_next(&rows, &given)};
    for (enum column column = COLUMN_VERSION; row.exists && column < COLUMN_COUNT; column++) {
        struct carpool_value value;
        REQUIRE(sim, carpool_row_find(given, sim_fields[column].name.data, &value));
        row.values[column] = value.integer;
    }
    REQUIRE(sim, rows.size == 0);
    return row;
}

/* Whether the row read is one that its key held at some time while the read was open. */
static bool is_fresh(const struct key_state *key, const struct errand *errand)
{
    for (size_t i = errand->first_state; i < key_state_count(key); i++) {
        if (row_equal(key_state_at(key, i), errand->row)) {
            return errand->status == (errand->row.exists ? CARPOOL_OK : CARPOOL_NOT_FOUND);
        }
    }
    return false;
}

static bool is_in_bad_unit(const struct order *order, const struct errand *errand)
{
    for (const struct errand *other = order->errands; other < order->errands + order->count;
         other++) {
        if ((other == errand || order->is_atomic) && (other->poisoned || other->malformed)) {
            return true;
        }
    }
    return false;
}

/* A failure needs a cause of the unit's own, and anything else must have happened. Whether a write
 * got the right one of those other statuses is for the model to say. */
static bool is_deserved(const struct order *order, const struct errand *errand)
{
    const struct key_state *key = &order->table->keys[errand->key];
    const bool is_read = order->kind == CARPOOL_QUERY;
    switch (errand->status) {
    case CARPOOL_TIMEOUT:
        return !errand->committed && !errand->in_doubt &&
               order->table->sim->now_us >= order->over_us;
    case CARPOOL_UNAVAILABLE:
        return is_read ? key->read_turned_away_step >= order->step : errand->turned_away;
    case CARPOOL_INVALID:
        return !errand->committed && is_in_bad_unit(order, errand);
    case CARPOOL_UNKNOWN:
        return errand->in_doubt;
    default:
        return !is_in_bad_unit(order, errand) && !errand->in_doubt &&
               (is_read ? is_fresh(key, errand) : errand->committed);
    }
}

/* A call that waits for room may be TIMEOUT early, but only whole and after half of its time. */
static bool was_turned_away(const struct order *order)
{
    for (uint32_t i = 0; i < order->count; i++) {
        const struct errand *errand = &order->errands[i];
        if (errand->status != CARPOOL_TIMEOUT || errand->committed || errand->in_doubt) {
            return false;
        }
    }
    return 2 * order->table->sim->now_us > order->sent_us + order->over_us;
}

static void count_answer(struct order *order, enum carpool_status status, uint32_t count)
{
    const enum direction direction =
        order->kind == CARPOOL_QUERY ? DIRECTION_READ : DIRECTION_WRITE;
    order->table->answered[direction][status] += count;
}

static void check_results(const struct sim *sim, struct order *order, struct carpool_answer *answer)
{
    REQUIRE(sim, answer->result_count == order->count);
    bool is_early = false;
    for (uint32_t i = 0; i < order->count; i++) {
        struct errand *errand = &order->errands[i];
        struct carpool_result result;
        REQUIRE(sim, carpool_results_next(&answer->results, &result));
        errand->status = result.outcome.status;
        errand->row = read_row(sim, result.rows);
        if (order->kind == CARPOOL_SET_MAX_DELAY) {
            REQUIRE(sim, errand->status == CARPOOL_OK);
        } else {
            const bool is_too_late = text_is(result.outcome.message, TOO_LATE_MESSAGE);
            REQUIRE(sim, is_too_late || is_deserved(order, errand));
            REQUIRE(sim, !order->is_atomic || errand->committed == order->errands->committed);
            is_early |= is_too_late;
            count_answer(order, errand->status, 1);
        }
    }
    REQUIRE(sim, !is_early || was_turned_away(order));
}

static void check_answer(const struct sim *sim, struct order *order, struct carpool_text record)
{
    uint64_t tag = 0;
    struct carpool_answer answer;
    REQUIRE(sim, answer_read(record, &tag, &answer) && tag == order->step);
    if (order->after_stop) {
        REQUIRE(sim, answer.outcome.status == CARPOOL_UNAVAILABLE);
    } else if (answer.outcome.status == CARPOOL_OK) {
        check_results(sim, order, &answer);
    } else {
        REQUIRE(sim, answer.outcome.status == CARPOOL_OVERLOADED && order->step == sim->step);
        REQUIRE(sim, order->table->settings.when_full == WHEN_FULL_FAIL);
        count_answer(order, CARPOOL_OVERLOADED, order->count);
    }
}

static void answered(struct origin *origin, struct call *call)
{
    struct sim *sim = CONTAINER_OF(origin, struct sim, origin);
    struct order *order = call->context;
    REQUIRE(sim, order->call == call);
    struct buffer record = {0};
    call_put_answer(call, &record);
    check_answer(sim, order, buffer_text(&record));
    buffer_free(&record);
    call_free(call);
    order->call = NULL;
    list_remove(&order->link);
    list_append(&sim->closed_orders, &order->link);
}

void callers_init(struct sim *sim)
{
    sim->origin = (struct origin){.door = DOOR_SHM, .answered = answered};
    sim->version = 1;
    list_init(&sim->open_orders);
    list_init(&sim->closed_orders);
}
