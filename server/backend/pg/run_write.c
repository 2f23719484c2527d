/* A batch of writes to a table, as one transaction. Items that are alike share each statement.
 *
 * An item that a statement does not return could be absent, stale, or caught in a race. So the
 * next round asks, under a row lock.
 *
 *   CHANGE ---returned---> done
 *     |
 *   PROBE ----its version forbids it---> STALE or CONFLICT
 *     |  \----it is there, and now locked---> CHANGE_LOCKED ---> done
 *     |
 *   absent ---> INSERT ---> done; or NOT_FOUND
 *
 * An insert starts at PROBE, or at INSERT if it has no key to look for. A write that a trigger may
 * skip starts at PROBE too, or that trigger would run in CHANGE and again in CHANGE_LOCKED.
 *
 * Two short cuts are guesses. If either MISSES, the batch is rolled back and run without it.
 *
 *   INSERT_NEW   after a long run of new keys, the next are taken for new too, and not looked for
 *   FOLLOW       once the first write to each key is done, all later waves go in one round, which
 *                is right if each of their writes changes its row
 */
#include <stdlib.h>

#include "server/backend/pg/rows.h"
#include "server/backend/pg/trip.h"
#include "server/core/key_sort.h"

enum {
    /* A run of new keys must be this long, and this many times the batch, to guess by it. */
    SHORTEST_NEW_RUN = 32,
    NEW_RUN_PER_ITEM = 4,
};

enum [[gnu::packed]] step{
    STEP_CHANGE,     STEP_PROBE,  STEP_CHANGE_LOCKED, STEP_INSERT,
    STEP_INSERT_NEW, STEP_FOLLOW, STEP_MISSED,        STEP_DONE,
};

/* Sending a statement moves its riders on as if it returned none of them; a row corrects that. */
static void settle(struct trip *trip, struct entry *entry, enum step step,
                   enum carpool_status status)
{
    ((enum step *)trip->steps)[entry - trip->batch->entries] = step;
    entry->status = status;
    entry->message = NULL;
}

static enum step step_of(const struct trip *trip, const struct entry *entry)
{
    return ((const enum step *)trip->steps)[entry - trip->batch->entries];
}

/* 0 if the two can share a statement. */
static int compare_kinds(const struct entry *first, const struct entry *second)
{
    const struct item *a = first->item;
    const struct item *b = second->item;
    if (first->wave != second->wave) {
        return first->wave - second->wave;
    }
    if (a->op != b->op) {
        return (int)a->op - (int)b->op;
    }
    if ((a->expected != NULL) != (b->expected != NULL)) {
        return a->expected != NULL ? 1 : -1;
    }
    if (a->return_row != b->return_row) {
        return a->return_row ? 1 : -1;
    }
    return item_compare_fields(a, b);
}

static int compare_entries(const void *first, const void *second)
{
    return compare_kinds(*(const struct entry *const *)first, *(const struct entry *const *)second);
}

static uint32_t run_end(const struct trip *trip, uint32_t start)
{
    uint32_t end = start + 1;
    while (end < trip->count && compare_kinds(trip->entries[start], trip->entries[end]) == 0) {
        end++;
    }
    return end;
}

/* Brings like items together, and each such run into the order of its keys. */
static void sort_entries(struct trip *trip)
{
    struct entry **entries = trip->entries;
    uint32_t start = 0;
    uint32_t end = run_end(trip, start);
    if (end < trip->count) {
        qsort(entries, trip->count, sizeof(struct entry *), compare_entries);
        end = run_end(trip, start);
    }
    for (; start < trip->count; start = end, end = run_end(trip, start)) {
        key_sort(entries + start, end - start);
    }
}

static void read_changed(struct listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    const bool has_rows = PQnfields(result) > 1;
    if (has_rows && !trip_check_columns(trip, result, 0)) {
        return;
    }
    const int row_count = PQntuples(result);
    for (int row = 0; row < row_count; row++) {
        struct entry *entry = rows_numbered_entry(result, row, 0, trip->batch);
        settle(trip, entry, STEP_DONE, CARPOOL_OK);
        if (has_rows && entry->row_count == 0) {
            trip_take_row(trip, entry, result, row, 0);
        }
    }
}

static void read_probed(struct listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        const enum carpool_status status = (enum carpool_status)rows_integer(result, row, 1);
        settle(trip, rows_numbered_entry(result, row, 0, trip->batch),
               status == CARPOOL_OK ? STEP_CHANGE_LOCKED : STEP_DONE, status);
    }
}

static void read_inserted(struct listener *listener, uint32_t position, const PGresult *result)
{
    struct trip *trip = trip_of(listener);
    struct entry *entry = &trip->batch->entries[position];
    if (PQntuples(result) > 0 && trip_check_columns(trip, result, 0)) {
        trip_take_row(trip, entry, result, 0, 0);
    }
}

static void read_guessed(struct listener *listener, uint32_t position, const PGresult *result)
{
    trip_of(listener)->unconfirmed_count -= strtoul(PQcmdTuples((PGresult *)result), NULL, 10);
    read_inserted(listener, position, result);
}

static void read_was_stale(struct listener *listener, uint32_t position, const PGresult *result)
{
    if (PQntuples(result) > 0) {
        trip_of(listener)->batch->entries[position].status = CARPOOL_STALE;
    }
}

static void send_change(struct trip *trip, struct riders riders, enum step if_not_returned)
{
    const struct source *source = trip->source;
    const struct item *item = riders.entries[0]->item;
    /* A locked row that is not changed was skipped by a trigger, which SQL counts as success, or
     * is one that a policy does not let us delete. */
    const bool is_hidden = item->op == CARPOOL_DELETE && source->row_security;
    for (uint32_t i = 0; i < riders.count; i++) {
        settle(trip, riders.entries[i], if_not_returned,
               is_hidden ? CARPOOL_NOT_FOUND : CARPOOL_OK);
    }
    struct buffer *sql = trip_new_sql(trip);
    sql_put_change(sql, source, item);
    const struct statement change = {
        .sql = buffer_string(sql),
        .read = read_changed,
        .streams = item->return_row && !source->outputs_bounded,
    };
    trip_send_batch(trip, change, shape_of_item(item), riders);
}

static bool key_is_insertable(const struct source *source, const struct item *item)
{
    for (uint16_t i = 0; i < item->cell_count; i++) {
        if (!source->columns[item->cells[i].field].insertable) {
            return false;
        }
    }
    return true;
}

static void settle_as_absent(struct trip *trip, struct entry *entry)
{
    const struct item *item = entry->item;
    if (!op_inserts(item->op)) {
        settle(trip, entry, STEP_DONE, CARPOOL_NOT_FOUND);
    } else if (item->expected != NULL) {
        settle(trip, entry, STEP_DONE, CARPOOL_CONFLICT);
    } else if (key_is_insertable(trip->source, item)) {
        settle(trip, entry, STEP_INSERT, CARPOOL_OK);
    } else {
        settle(trip, entry, STEP_DONE, CARPOOL_INVALID);
        entry->message = "the database generates this key; leave it out to insert a row";
    }
}

static void send_probe(struct trip *trip, struct riders riders)
{
    const struct item *item = riders.entries[0]->item;
    for (uint32_t i = 0; i < riders.count; i++) {
        settle_as_absent(trip, riders.entries[i]);
    }
    struct buffer *sql = trip_new_sql(trip);
    sql_put_probe(sql, trip->source, item);
    trip_send_batch(trip, (struct statement){.sql = buffer_string(sql), .read = read_probed},
                    sql_probe_shape(trip->source, item), riders);
}

/* If a key is taken after all, by a race or a trigger, the batch fails and is split; an upsert
 * that ends up alone then goes through ON CONFLICT. RETURNING cannot say which item a new row came
 * from, so an item that wants its row gets a statement to itself. */
static void send_insert(struct trip *trip, struct riders riders, bool is_guess)
{
    const struct source *source = trip->source;
    const struct item *item = riders.entries[0]->item;
    const bool or_update =
        trip->batch->count == 1 && item->op != CARPOOL_INSERT && source->can_arbitrate;
    for (uint32_t i = 0; i < riders.count; i++) {
        settle(trip, riders.entries[i], STEP_DONE, CARPOOL_OK);
    }
    struct buffer *sql = trip_new_sql(trip);
    sql_put_insert(sql, source, item, (struct insert_terms){is_guess, or_update});
    struct statement insert = {.sql = buffer_string(sql),
                               .read = is_guess ? read_guessed : read_inserted};
    trip->inserted_count += riders.count;
    trip->unconfirmed_count += is_guess ? riders.count : 0;
    const uint32_t stride = item->return_row ? 1 : riders.count;
    for (uint32_t i = 0; i < riders.count; i += stride) {
        insert.subject = (uint32_t)(riders.entries[i] - trip->batch->entries);
        trip_send_batch(trip, insert, shape_of_item(item),
                        (struct riders){trip->batch, riders.entries + i, stride});
    }
    if (or_update && source->schema.version != NO_FIELD) {
        const struct statement was_stale = {
            .sql = SQL_WAS_STALE, .read = read_was_stale, .subject = insert.subject};
        connection_send(trip->connection, &was_stale);
    }
}

static void send_step(struct trip *trip, enum step step, struct riders riders)
{
    switch (step) {
    case STEP_CHANGE:
        send_change(trip, riders, STEP_PROBE);
        break;
    case STEP_PROBE:
        send_probe(trip, riders);
        break;
    case STEP_CHANGE_LOCKED:
        send_change(trip, riders, STEP_DONE);
        break;
    case STEP_INSERT:
    case STEP_INSERT_NEW:
        send_insert(trip, riders, step == STEP_INSERT_NEW);
        break;
    case STEP_FOLLOW:
        send_change(trip, riders, STEP_MISSED);
        break;
    case STEP_MISSED:
    case STEP_DONE:
        break;
    }
}

/* Sends a statement for each run of like items that is at `step`. False if there is none. */
static bool send_runs(struct trip *trip, enum step step)
{
    struct entry **gathered = trip->gathered;
    struct riders riders = {.batch = trip->batch, .entries = gathered};
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        if (step_of(trip, entry) != step) {
            continue;
        }
        if (riders.count > 0 && compare_kinds(gathered[0], entry) != 0) {
            send_step(trip, step, riders);
            riders.count = 0;
        }
        gathered[riders.count++] = entry;
    }
    if (riders.count > 0) {
        send_step(trip, step, riders);
    }
    return riders.count > 0;
}

static bool any_is_at(const struct trip *trip, enum step step)
{
    for (uint32_t i = 0; i < trip->count; i++) {
        if (step_of(trip, trip->entries[i]) == step) {
            return true;
        }
    }
    return false;
}

static bool send_later_waves(struct trip *trip)
{
    if (!any_is_at(trip, STEP_FOLLOW)) {
        return false;
    }
    trip_send_deferred_checks(trip);
    return send_runs(trip, STEP_FOLLOW);
}

/* Last step first, since sending moves an item on to a later one. False if all are done. The ledger
 * may have settled the whole first wave, so even the first round can be that of the later ones. */
static bool send_steps(struct trip *trip)
{
    bool sent = false;
    for (int step = STEP_INSERT_NEW; step >= STEP_CHANGE; step--) {
        sent |= send_runs(trip, step);
    }
    return sent || send_later_waves(trip);
}

static void run_again(struct trip *trip)
{
    trip->batch->failure = outcome_of(CARPOOL_UNAVAILABLE, "the batch must run again; not applied");
    trip_finish(trip, VERDICT_RETRYABLE, true);
}

static void note_new_keys(const struct trip *trip)
{
    uint32_t could_insert = 0;
    for (uint32_t i = 0; i < trip->count; i++) {
        could_insert += op_inserts(trip->entries[i]->item->op);
    }
    uint64_t *run = &trip->route->new_key_run;
    *run = trip->inserted_count == could_insert ? *run + could_insert : 0;
}

static void next_round(struct trip *trip)
{
    if (trip->unconfirmed_count > 0 || any_is_at(trip, STEP_MISSED)) {
        trip->route->new_key_run = 0;
        trip_send_rollback(trip);
        trip_end_round(trip, run_again);
    } else if (send_steps(trip)) {
        trip_end_round(trip, next_round);
    } else {
        note_new_keys(trip);
        trip_commit(trip);
    }
}

static bool may_guess_new(const struct trip *trip)
{
    const uint64_t needed = SHORTEST_NEW_RUN + (uint64_t)NEW_RUN_PER_ITEM * trip->count;
    return trip->route->new_key_run >= needed && trip->batch->attempts == 1 &&
           !trip->source->has_rules;
}

static bool is_likely_new(const struct trip *trip, const struct item *item)
{
    return may_guess_new(trip) && op_inserts(item->op) && item->expected == NULL &&
           key_is_insertable(trip->source, item);
}

/* The probe's lock goes by the privilege and the policies for UPDATE, which a delete may lack. */
static enum step first_step(const struct trip *trip, const struct entry *entry)
{
    const struct source *source = trip->source;
    const struct item *item = entry->item;
    if (entry->wave > 0) {
        return STEP_FOLLOW;
    }
    if (is_likely_new(trip, item)) {
        return STEP_INSERT_NEW;
    }
    const bool can_lock = source->may_lock && !(item->op == CARPOOL_DELETE && source->row_security);
    return item->op == CARPOOL_INSERT || (source->may_skip && can_lock) ? STEP_PROBE : STEP_CHANGE;
}

void run_write(struct trip *trip)
{
    trip->steps = arena_take(&trip->arena, trip->batch->count * sizeof(enum step));
    trip->gathered = arena_take(&trip->arena, trip->count * sizeof(struct entry *));
    sort_entries(trip);
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        if (entry->item->key_count == 0) {
            settle_as_absent(trip, entry);
        } else {
            settle(trip, entry, first_step(trip, entry), CARPOOL_OK);
        }
    }
    trip_send_begin(trip);
    send_steps(trip);
    /* By now we hold a lock on the table, so what this sees stays true until COMMIT. */
    trip_send_fingerprint(trip);
    trip_end_round(trip, next_round);
}
