/* It acts on the cells that core hands over, as a real handler does. It looks at an item's errand,
 * and at core's side of a batch, only to note what became of it. */
#include <ctype.h>

#include "server/core/batch/batch.h"
#include "tests/sim/sim.h"

static struct table *table_of(struct handler *handler)
{
    return CONTAINER_OF(handler, struct table, handler);
}

static struct errand *errand_of(const struct item *item)
{
    struct order *order = item->call->context;
    return &order->errands[item - item->call->items];
}

static int64_t tenant_of(const struct item *item)
{
    return item->cells[COLUMN_TENANT].integer;
}

static struct key_state *key_of(struct table *table, const struct item *item)
{
    const int name = tolower(item->cells[COLUMN_NAME].bytes[0]) - 'a';
    return &table->keys[tenant_of(item) == POISON ? KEYS : tenant_of(item) * NAMES + name];
}

static struct write write_of(const struct item *item)
{
    struct write write = {.op = item->op, .return_row = item->return_row};
    write.expected = item->expected != NULL ? item->expected->integer : ABSENT;
    for (uint16_t i = item->key_count; i < item->cell_count; i++) {
        write.values[item->cells[i].field] = item->cells[i].integer;
    }
    return write;
}

static struct row present_row(const struct key_state *key)
{
    return key_state_at(key, key_state_count(key) - 1);
}

static void put_row(const struct sim *sim, struct batch *batch, struct entry *entry, struct row row)
{
    if (!row.exists) {
        return;
    }
    const size_t start = batch_begin_row(batch, entry);
    for (enum column column = COLUMN_VERSION; column < COLUMN_COUNT; column++) {
        const struct carpool_value value = {.type = CARPOOL_INTEGER, .integer = row.values[column]};
        row_put_field(&batch->rows, sim_fields[column].name, &value);
    }
    REQUIRE(sim, batch_end_row(batch, entry, start));
}

static void commit(struct table *table, struct batch *batch, struct entry *entry)
{
    struct key_state *key = key_of(table, entry->item);
    const struct write write = write_of(entry->item);
    struct row row = present_row(key);
    if (entry->wants_old_version && row.exists) {
        entry->has_old_version = true;
        entry->old_version = row.values[COLUMN_VERSION];
    }
    entry->status = model_apply(&row, &write);
    buffer_append(&key->states, &row, sizeof row);
    if (write.return_row && entry->status == CARPOOL_OK) {
        put_row(table->sim, batch, entry, row);
    }
}

/* A read looks as soon as it is sent and answers later, so that it is as old as it can be. */
static void look(struct table *table, struct batch *batch, struct entry *entry)
{
    const struct item *item = entry->item;
    if (table->settings.deduplicate) {
        REQUIRE(table->sim, batch_find(batch, item->cells, item->key_count) == entry);
    }
    const struct row row = present_row(key_of(table, item));
    entry->status = row.exists ? CARPOOL_OK : entry->status;
    put_row(table->sim, batch, entry, row);
}

/* PostgreSQL says which item failed only if that had a statement to itself. */
static bool holds_poison(struct sim *sim, struct batch *batch)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct item *item = batch->entries[i].item;
        if (tenant_of(item) == POISON ||
            (batch->kind == BATCH_WRITE && write_of(item).values[COLUMN_LEFT] == POISON)) {
            const bool is_known = batch->kind == BATCH_WRITE && sim_chance(sim, 50);
            batch->culprit = is_known ? &batch->entries[i] : NULL;
            return true;
        }
    }
    return false;
}

/* As PostgreSQL cannot always say which rows are locked, neither does this. */
static bool meets_lock(struct table *table, struct batch *batch)
{
    bool met = false;
    for (uint32_t i = 0; i < batch->count && batch->kind == BATCH_WRITE; i++) {
        if (key_of(table, batch->entries[i].item)->locked) {
            batch->entries[i].locked = sim_chance(table->sim, 50);
            met = true;
        }
    }
    return met;
}

static enum verdict choose_verdict(struct table *table, struct batch *batch)
{
    struct sim *sim = table->sim;
    batch->failure.status = CARPOOL_UNAVAILABLE;
    if (sim_chance(sim, sim->trouble_percent)) {
        return VERDICT_REFUSED;
    }
    if (sim_chance(sim, 3 * sim->trouble_percent)) {
        return VERDICT_RETRYABLE;
    }
    if (meets_lock(table, batch)) {
        return VERDICT_LOCKED;
    }
    if (holds_poison(sim, batch)) {
        batch->failure.status = CARPOOL_INVALID;
        return VERDICT_FAULT;
    }
    const bool lost = batch->kind == BATCH_WRITE && sim_chance(sim, sim->trouble_percent);
    return lost ? VERDICT_UNKNOWN : VERDICT_DONE;
}

static void note_verdict(struct table *table, const struct batch *batch, const struct item *item,
                         enum verdict verdict, bool takes_effect)
{
    /* Only an item that keeps failing alone may be given up on. */
    const bool turned_away = item->unit->awaited_keys == 0 &&
                             (verdict == VERDICT_REFUSED ||
                              (verdict == VERDICT_RETRYABLE && batch->count == item->unit->count));
    if (batch->kind == BATCH_READ && turned_away) {
        key_of(table, item)->read_turned_away_step = table->sim->step;
    }
    if (batch->kind == BATCH_WRITE) {
        key_of(table, item)->writer = NULL;
        key_of(table, item)->next_wave = 0;
        REQUIRE(table->sim, !errand_of(item)->committed);
        errand_of(item)->committed = takes_effect;
    }
    errand_of(item)->turned_away = turned_away;
    errand_of(item)->in_doubt = verdict == VERDICT_UNKNOWN;
}

static void finish(struct table *table, struct batch *batch, enum verdict verdict)
{
    const bool takes_effect =
        verdict == VERDICT_DONE || (verdict == VERDICT_UNKNOWN && sim_chance(table->sim, 50));
    LIST_EACH (link, &lane_batch_of(batch)->units) {
        const struct unit *unit = unit_of(link);
        for (uint32_t i = 0; i < unit->count; i++) {
            note_verdict(table, batch, &unit->items[i], verdict, takes_effect);
        }
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        struct entry *entry = &batch->entries[i];
        if (takes_effect && batch->kind == BATCH_WRITE) {
            commit(table, batch, entry);
        } else if (takes_effect && batch->kind == BATCH_IDENTIFY) {
            /* Some different keys share a hash. */
            entry->key_hash = (uint64_t)(key_of(table, entry->item) - table->keys) % (KEYS - 2);
        }
    }
    if (batch->kind == BATCH_VERIFY && sim_chance(table->sim, 30)) {
        handler_set_schema(&table->handler, &table->schema);
    }
    batch_finish(batch, verdict);
}

void database_finish_one(struct sim *sim)
{
    if (sim->batch_count == 0) {
        return;
    }
    const size_t chosen = sim_draw(sim, sim->batch_count--);
    struct batch *batch = sim->batches[chosen];
    struct table *table = sim->batch_tables[chosen];
    sim->batches[chosen] = sim->batches[sim->batch_count];
    sim->batch_tables[chosen] = sim->batch_tables[sim->batch_count];
    finish(table, batch, choose_verdict(table, batch));
}

static void check_bounds(const struct table *table, const struct batch *batch)
{
    const struct sim *sim = table->sim;
    uint32_t alike = 1;
    uint32_t items = batch->count;
    for (size_t i = 0; i < sim->batch_count; i++) {
        if (sim->batch_tables[i] == table && sim->batches[i]->kind == batch->kind) {
            alike += sim->batches[i]->aside == batch->aside;
            items += sim->batches[i]->count;
        }
    }
    REQUIRE(sim, sim->batch_count < sim->connections);
    REQUIRE(sim, (batch->count == 0) == (batch->kind == BATCH_VERIFY));
    /* A unit is never cut, so the last may reach past a limit. */
    const uint32_t overhang = sim->atomic_percent > 0 ? LONGEST_LIST - 1 : 0;
    REQUIRE(sim, batch->count <= (batch->aside ? 1 : table->settings.batch_size) + overhang);
    REQUIRE(sim, alike <= table->settings.max_concurrency ||
                     (table->settings.borrows_slots && sim->headroom.has_spare_room));
    REQUIRE(sim, alike == 1 || batch->kind != BATCH_WRITE || !table->schema.is_serial);
    REQUIRE(sim, items <= table->settings.capacity + overhang);
}

static bool may_ride_together(const struct pipeline_settings *settings, int64_t a, int64_t b)
{
    const bool hashed = settings->partitions > 0 && a != NAMED_TENANT && b != NAMED_TENANT;
    return a == b || hashed || settings->partition_by.count == 0;
}

/* A write passes an earlier one of its list only if that is in another partition. */
static void check_list_order(const struct table *table, const struct item *item)
{
    for (const struct item *earlier = item->call->items; earlier < item; earlier++) {
        const bool is_before =
            item_is_in_flight(earlier) && earlier->unit->position <= item->unit->position;
        REQUIRE(table->sim,
                is_before || earlier->is_answered || table->settings.partition_by.count > 0);
    }
}

static void board(struct table *table, struct batch *batch, struct entry *entry)
{
    const struct sim *sim = table->sim;
    const struct item *item = entry->item;
    const struct order *order = item->call->context;
    REQUIRE(sim, sim->now_us < order->over_us);
    REQUIRE(sim, batch->kind == BATCH_IDENTIFY ||
                     may_ride_together(&table->settings, tenant_of(item->unit->items),
                                       tenant_of(batch->entries[0].item)));
    if (batch->kind == BATCH_WRITE) {
        struct key_state *key = key_of(table, item);
        REQUIRE(sim, key->writer == NULL || key->writer == batch);
        REQUIRE(sim, entry->wave == key->next_wave);
        key->next_wave += item->unit->count == 1;
        REQUIRE(sim, key->writer == NULL || item->unit->count == 1 || key->unit == item->unit);
        key->unit = item->unit;
        REQUIRE(sim, entry->wave == 0 || table->schema.repeats_keys);
        REQUIRE(sim, entry == batch->entries || entry->wave >= entry[-1].wave);
        key->writer = batch;
        if (table->schema.is_serial) {
            check_list_order(table, item);
        }
    } else if (batch->kind == BATCH_READ) {
        look(table, batch, entry);
    }
}

static void start(struct handler *handler, struct batch *batch)
{
    struct table *table = table_of(handler);
    struct sim *sim = table->sim;
    check_bounds(table, batch);
    LIST_EACH (link, &lane_batch_of(batch)->units) {
        errand_of(unit_of(link)->items)->sent = true;
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        board(table, batch, &batch->entries[i]);
    }
    if (sim_chance(sim, sim->trouble_percent)) {
        batch->failure.status = CARPOOL_UNAVAILABLE;
        finish(table, batch, VERDICT_REFUSED);
        return;
    }
    batch->sent_us = sim->now_us;
    sim->batches[sim->batch_count] = batch;
    sim->batch_tables[sim->batch_count++] = table;
}

static bool has_room(struct handler *handler, [[maybe_unused]] enum batch_kind kind,
                     [[maybe_unused]] bool aside)
{
    const struct sim *sim = table_of(handler)->sim;
    return sim->batch_count < sim->connections;
}

static struct headroom headroom(const struct handler *handler)
{
    return table_of((struct handler *)handler)->sim->headroom;
}

void database_init(struct table *table)
{
    table->handler = (struct handler){
        .has_room = has_room,
        .start = start,
        .headroom = headroom,
    };
    for (size_t i = 0; i < COUNT_OF(table->keys); i++) {
        buffer_append(&table->keys[i].states, &(struct row){0}, sizeof(struct row));
    }
}
