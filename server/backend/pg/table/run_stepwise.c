/* A stepwise batch of writes to a table: one transaction, in which each write is the one plain
 * statement that its caller might have sent. They run in their order.
 *
 * All the statements go out together, so each has to be chosen before the earlier ones have run.
 * The first round therefore probes every row, and locks it. Where an earlier write may change what
 * was found and the statement's own result would not show that, the row is probed again just
 * before.
 *
 * If a statement proves to be the wrong one, the batch is rolled back and that write is its
 * culprit. Alone, it cannot go wrong in this way.
 *
 * After a long run of writes that all changed their row, the first round is left out on the guess
 * that these will too. */
#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/table/runners.h"
#include "server/backend/pg/table/table_write.h"
#include "server/backend/pg/trip/stepwise.h"
#include "server/backend/pg/trip/turn.h"

enum {
    /* A run of changes must be this long, and this many times the batch, to guess by it. */
    SHORTEST_CHANGE_RUN = 32,
    CHANGE_RUN_PER_ITEM = 8,
};

enum action {
    ACTION_NONE,
    ACTION_CHANGE,
    ACTION_INSERT,
};

/* One for each of the batch's entries. */
struct planned_write {
    enum carpool_status found; /* what a probe gave it, and NOT_FOUND for no row; or a guess */
    bool is_certain;           /* `found` is true when its statement runs */
    enum action action;        /* what was sent */
    bool has_changed;
    bool was_reached; /* no policy hid its row */
};

static struct planned_write *step_of(const struct trip *trip, const struct entry *entry)
{
    return (struct planned_write *)trip->runner_state + (entry - trip->batch->entries);
}

/* An UPDATE or a DELETE is sent even if it will match nothing, for the statement's triggers. */
static enum action action_for(const struct source *source, const struct item *item,
                              enum carpool_status found)
{
    if (found == CARPOOL_NOT_FOUND && op_inserts(item->op) && item->expected == NULL) {
        return write_inserts(source, item) ? ACTION_INSERT : ACTION_NONE;
    }
    return item->op == CARPOOL_INSERT ? ACTION_NONE : ACTION_CHANGE;
}

/* With inheritance a key can have several rows, and one that may be changed is enough. */
static void read_probed(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        struct planned_write *step =
            step_of(trip, rows_numbered_entry(result, row, 0, trip->batch));
        if (step->found != CARPOOL_OK) {
            step->found = (enum carpool_status)rows_integer(result, row, 1);
        }
    }
}

static void read_changed(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    struct trip *trip = trip_of(listener);
    step_of(trip, trip_entry_of(trip, subject))->has_changed = write_row_count(result) > 0;
    write_read_row(listener, subject, result);
}

static void read_was_reached(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    struct trip *trip = trip_of(listener);
    step_of(trip, trip_entry_of(trip, subject))->was_reached = PQntuples(result) > 0;
}

static void send_change(struct trip *trip, struct entry_group one, struct shape shape)
{
    write_send_change(trip, one, shape, read_changed);
    if (sql_tells_if_reached(trip->source)) {
        const struct statement was_reached = {
            .sql = SQL_WAS_REACHED,
            .read = read_was_reached,
            .subject = trip_subject_of(trip, one.entries[0]),
        };
        connection_send(trip->connection, &was_reached);
    }
}

/* An insert whose key is taken sends nothing more, but a bad value outranks that answer. */
static void send_probe(struct trip *trip, struct entry_group group, bool is_single)
{
    const struct item *item = group.entries[0]->item;
    struct shape shape =
        item->op == CARPOOL_INSERT ? shape_of_item(item) : write_probe_shape(trip->source, item);
    shape.is_single = is_single;
    for (uint32_t i = 0; i < group.count; i++) {
        step_of(trip, group.entries[i])->found = CARPOOL_NOT_FOUND;
    }
    write_send_probe(trip, group, shape, read_probed);
}

/* If the write succeeds and nothing could have skipped it, that proves it was the right one. */
static bool result_will_tell(const struct source *source, const struct planned_write *step)
{
    const bool should_succeed = step->action == ACTION_INSERT ||
                                (step->action == ACTION_CHANGE && step->found == CARPOOL_OK);
    return should_succeed && !source->reach.may_skip && !source->row_security;
}

static void send_write(struct trip *trip, uint32_t index, bool is_guess)
{
    const struct entry_group one = {trip->batch, trip->entries + index, 1};
    const struct entry *entry = one.entries[0];
    struct planned_write *step = step_of(trip, entry);
    step->action = action_for(trip->source, entry->item, step->found);
    if (!step->is_certain && !is_guess &&
        (entry->wave > 0 || !result_will_tell(trip->source, step))) {
        send_probe(trip, one, true);
        step->is_certain = true;
    }
    struct shape shape = shape_of_item(entry->item);
    shape.is_single = true;
    if (step->action == ACTION_CHANGE) {
        send_change(trip, one, shape);
    } else if (step->action == ACTION_INSERT) {
        write_send_insert(trip, one, shape, false, write_read_row);
    }
    stepwise_send_end_of_write(trip, index);
}

/* A write that found its row and changed nothing was skipped by a trigger or a rule, which SQL
 * counts as a success. Or else a policy hid the row, or it was not locked and has gone. */
static enum carpool_status found_in_the_end(const struct source *source,
                                            const struct planned_write *step)
{
    const bool was_skipped = source->row_security ? step->was_reached : source->reach.may_skip;
    return step->found == CARPOOL_OK && !was_skipped ? CARPOOL_NOT_FOUND : step->found;
}

/* False if the wrong statement was sent. An insert's entry has its status already. */
static bool settle(const struct source *source, const struct planned_write *step,
                   struct entry *entry)
{
    if (step->has_changed || (step->action == ACTION_INSERT && !step->is_certain)) {
        return true;
    }
    const enum carpool_status found =
        step->action == ACTION_CHANGE ? found_in_the_end(source, step) : step->found;
    if (!step->is_certain || step->action != action_for(source, entry->item, found)) {
        return false;
    }
    if (found != CARPOOL_NOT_FOUND) {
        entry->status = found;
    } else if (step->action != ACTION_INSERT) {
        write_settle_absent(source, entry);
    }
    return true;
}

/* Returns the first entry that got the wrong statement, or NULL. */
static const struct entry *settle_all(struct trip *trip)
{
    uint64_t *run = &trip->pipeline->change_run;
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        const struct planned_write *step = step_of(trip, entry);
        *run = step->has_changed ? *run + 1 : 0;
        if (!settle(trip->source, step, entry)) {
            return entry;
        }
    }
    return NULL;
}

static void after_writes(struct trip *trip)
{
    const struct entry *culprit = settle_all(trip);
    if (culprit == NULL) {
        trip_commit(trip);
    } else {
        trip_start_over(trip, culprit);
    }
}

static void after_guessed_writes(struct trip *trip)
{
    if (settle_all(trip) == NULL) {
        trip_commit(trip);
    } else {
        trip_start_over(trip, NULL);
    }
}

/* Writing locks a table against changes, so a fingerprint taken after that stays true until COMMIT.
 */
static void send_writes(struct trip *trip, bool is_guess)
{
    for (uint32_t i = 0; i < trip->count; i++) {
        send_write(trip, i, is_guess);
    }
    trip_send_fingerprint(trip);
    trip_end_round(trip, is_guess ? after_guessed_writes : after_writes);
}

static void after_probes(struct trip *trip)
{
    send_writes(trip, false);
}

/* Rows are locked in the order of their keys, so that batches seldom deadlock. False if there is
 * nothing to look for. */
static bool send_probes(struct trip *trip)
{
    struct entry **probed = arena_take(&trip->arena, trip->count * sizeof(struct entry *));
    uint32_t count = 0;
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        struct planned_write *step = step_of(trip, entry);
        if (entry->item->key_count == 0) {
            *step = (struct planned_write){.found = CARPOOL_NOT_FOUND, .is_certain = true};
        } else if (entry->wave == 0) {
            step->is_certain = i == 0 || !trip->source->reach.writes_interact;
            probed[count++] = entry;
        }
    }
    if (count > 0) {
        write_sort(probed, count);
    }
    for (uint32_t sent = 0; sent < count;) {
        const struct entry_group run = write_first_run(trip, probed + sent, count - sent);
        send_probe(trip, run, run.count == 1);
        sent += run.count;
    }
    return count > 0;
}

static bool may_guess(const struct trip *trip)
{
    const struct batch *batch = trip->batch;
    const uint64_t needed = SHORTEST_CHANGE_RUN + (uint64_t)CHANGE_RUN_PER_ITEM * trip->count;
    bool may = trip->pipeline->change_run >= needed && batch->attempts == 1 && !batch->aside;
    for (uint32_t i = 0; may && i < trip->count; i++) {
        may = trip->entries[i]->item->op != CARPOOL_INSERT;
    }
    return may;
}

void run_stepwise(struct trip *trip)
{
    trip->runner_state =
        arena_take(&trip->arena, trip->batch->count * sizeof(struct planned_write));
    for (uint32_t i = 0; i < trip->count; i++) {
        *step_of(trip, trip->entries[i]) = (struct planned_write){.found = CARPOOL_OK};
    }
    trip_send_begin(trip);
    /* One that was set aside waits for its own row first, while the others still have their turns.
     */
    if (trip->batch->aside) {
        send_probes(trip);
    }
    turn_send_take(trip);
    const bool is_guess = may_guess(trip);
    if (!is_guess && send_probes(trip)) {
        trip_end_round(trip, after_probes);
    } else {
        send_writes(trip, is_guess);
    }
}
