/* A merged batch of writes to a table: one transaction, in which like items share each statement.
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
 * skip starts at PROBE too, or that trigger would run in CHANGE and again in CHANGE_LOCKED; and so
 * does one that has to tell the version it replaces.
 *
 * Two short cuts are guesses. If either MISSES, the batch is rolled back and run without it.
 *
 *   INSERT_NEW   after a long run of new keys, the next are taken for new too, and not looked for
 *   FOLLOW       once the first write to each key is done, all later waves go in one round, which
 *                is right if each of their writes finds its row
 */
#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/table/runners.h"
#include "server/backend/pg/table/table_write.h"
#include "server/backend/pg/trip/turn.h"

enum {
    /* A run of new keys must be this long, and this many times the batch, to guess by it. */
    SHORTEST_NEW_RUN = 32,
    NEW_RUN_PER_ITEM = 4,
};

enum [[gnu::packed]] write_step{
    STEP_CHANGE,     STEP_PROBE,  STEP_CHANGE_LOCKED, STEP_INSERT,
    STEP_INSERT_NEW, STEP_FOLLOW, STEP_MISSED,        STEP_DONE,
};

struct merged_run {
    enum write_step *steps;  /* where each of the batch's entries stands */
    struct entry **gathered; /* room for the entries of one statement */
    uint32_t round_count;
    bool has_written;
    uint32_t inserted_count;
    uint32_t unconfirmed_count; /* of the rows guessed to be new */
};

static struct merged_run *run_of(const struct trip *trip)
{
    return trip->runner_state;
}

/* Sending a statement moves its entries on as if it returned none of them; a row corrects that. */
static void settle(struct trip *trip, struct entry *entry, enum write_step step,
                   enum carpool_status status)
{
    run_of(trip)->steps[entry - trip->batch->entries] = step;
    entry->status = status;
    entry->message = NULL;
}

static enum write_step step_of(const struct trip *trip, const struct entry *entry)
{
    return run_of(trip)->steps[entry - trip->batch->entries];
}

static void read_changed(struct pg_listener *listener, uint32_t subject, const PGresult *result)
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

static void read_probed(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        struct entry *entry = rows_numbered_entry(result, row, 0, trip->batch);
        const enum carpool_status status = (enum carpool_status)rows_integer(result, row, 1);
        settle(trip, entry, status == CARPOOL_OK ? STEP_CHANGE_LOCKED : STEP_DONE, status);
        if (entry->wants_old_version && !PQgetisnull(result, row, 2)) {
            entry->has_old_version = true;
            entry->old_version = rows_integer(result, row, 2);
        }
    }
}

static void read_guessed(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    run_of(trip_of(listener))->unconfirmed_count -= write_row_count(result);
    write_read_row(listener, subject, result);
}

/* SQL counts a write that a trigger or a rule skips as a success. But a policy can hide a row from
 * a delete, and a delete's row is not always locked, so it may have gone meanwhile. */
static enum carpool_status status_if_skipped(const struct source *source, const struct item *item)
{
    const bool is_gone =
        item->op == CARPOOL_DELETE && (source->row_security || !source->reach.may_skip);
    return is_gone ? CARPOOL_NOT_FOUND : CARPOOL_OK;
}

static void send_change(struct trip *trip, struct entry_group group,
                        enum write_step if_not_returned)
{
    const struct item *item = group.entries[0]->item;
    const enum carpool_status status = status_if_skipped(trip->source, item);
    for (uint32_t i = 0; i < group.count; i++) {
        settle(trip, group.entries[i], if_not_returned, status);
    }
    write_send_change(trip, group, shape_of_item(item), read_changed);
}

static void settle_as_absent(struct trip *trip, struct entry *entry)
{
    settle(trip, entry, write_inserts(trip->source, entry->item) ? STEP_INSERT : STEP_DONE,
           CARPOOL_OK);
    write_settle_absent(trip->source, entry);
}

/* A write that starts here has not had its values parsed, and a bad one outranks other answers. */
static void send_probe(struct trip *trip, struct entry_group group)
{
    const struct item *item = group.entries[0]->item;
    const bool starts_here = item->op == CARPOOL_INSERT || trip->source->reach.may_skip;
    for (uint32_t i = 0; i < group.count; i++) {
        settle_as_absent(trip, group.entries[i]);
    }
    write_send_probe(trip, group,
                     starts_here ? shape_of_item(item) : write_probe_shape(trip->source, item),
                     read_probed);
}

/* RETURNING cannot say which item a new row came from, so an item that wants its row gets a
 * statement to itself. */
static void send_insert(struct trip *trip, struct entry_group group, bool is_guess)
{
    const struct item *item = group.entries[0]->item;
    for (uint32_t i = 0; i < group.count; i++) {
        settle(trip, group.entries[i], STEP_DONE, CARPOOL_OK);
    }
    run_of(trip)->inserted_count += group.count;
    run_of(trip)->unconfirmed_count += is_guess ? group.count : 0;
    const uint32_t stride = item->return_row ? 1 : group.count;
    struct shape shape = shape_of_item(item);
    shape.is_single = item->return_row;
    for (uint32_t i = 0; i < group.count; i += stride) {
        write_send_insert(trip, (struct entry_group){trip->batch, group.entries + i, stride}, shape,
                          is_guess, is_guess ? read_guessed : write_read_row);
    }
}

static void send_step(struct trip *trip, enum write_step step, struct entry_group group)
{
    run_of(trip)->has_written |= step != STEP_PROBE;
    switch (step) {
    case STEP_CHANGE:
        send_change(trip, group, STEP_PROBE);
        break;
    case STEP_PROBE:
        send_probe(trip, group);
        break;
    case STEP_CHANGE_LOCKED:
        send_change(trip, group, STEP_DONE);
        break;
    case STEP_INSERT:
    case STEP_INSERT_NEW:
        send_insert(trip, group, step == STEP_INSERT_NEW);
        break;
    case STEP_FOLLOW:
        send_change(trip, group, STEP_MISSED);
        break;
    case STEP_MISSED:
    case STEP_DONE:
        break;
    }
}

/* Sends a statement for each run of like items that is at `step`. False if there is none. */
static bool send_runs(struct trip *trip, enum write_step step)
{
    struct entry **gathered = run_of(trip)->gathered;
    struct entry_group group = {.batch = trip->batch, .entries = gathered};
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        if (step_of(trip, entry) != step) {
            continue;
        }
        if (group.count > 0 && !write_is_alike(gathered[0], entry)) {
            send_step(trip, step, group);
            group.count = 0;
        }
        gathered[group.count++] = entry;
    }
    if (group.count > 0) {
        send_step(trip, step, group);
    }
    return group.count > 0;
}

static bool any_is_at(const struct trip *trip, enum write_step step)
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
    trip_send_deferred_checks(trip, 0);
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

/* A follower's row is there and locked if the write before it found or made that row. If the
 * follower then changes nothing, its version has lost. Entries go by wave, so one pass settles them
 * all. */
static void settle_stale_followers(struct trip *trip)
{
    const struct source *source = trip->source;
    if (source->schema.version == NO_FIELD || source->reach.runs_code || source->row_security) {
        return;
    }
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        const struct entry *before = &trip->batch->entries[entry->follows];
        if (step_of(trip, entry) == STEP_MISSED && step_of(trip, before) == STEP_DONE &&
            (before->status == CARPOOL_OK || before->status == CARPOOL_STALE)) {
            settle(trip, entry, STEP_DONE, CARPOOL_STALE);
        }
    }
}

static void note_new_keys(const struct trip *trip)
{
    uint32_t could_insert = 0;
    for (uint32_t i = 0; i < trip->count; i++) {
        could_insert += op_inserts(trip->entries[i]->item->op);
    }
    uint64_t *run = &trip->pipeline->new_key_run;
    *run = run_of(trip)->inserted_count == could_insert ? *run + could_insert : 0;
}

static void next_round(struct trip *trip);

/* Writing locks a table against changes, so a fingerprint taken after that stays true until COMMIT.
 */
static bool send_round(struct trip *trip)
{
    const bool was_locked = run_of(trip)->has_written;
    if (!send_steps(trip) && run_of(trip)->round_count > 0) {
        return false;
    }
    if (run_of(trip)->round_count++ == 0 || run_of(trip)->has_written != was_locked) {
        trip_send_fingerprint(trip);
    }
    trip_end_round(trip, next_round);
    return true;
}

static void next_round(struct trip *trip)
{
    settle_stale_followers(trip);
    if (run_of(trip)->unconfirmed_count > 0 || any_is_at(trip, STEP_MISSED)) {
        trip->pipeline->new_key_run = 0;
        trip_start_over(trip, NULL);
    } else if (!send_round(trip)) {
        note_new_keys(trip);
        trip_commit(trip);
    }
}

static bool may_guess_new(const struct trip *trip)
{
    const uint64_t needed = SHORTEST_NEW_RUN + (uint64_t)NEW_RUN_PER_ITEM * trip->count;
    return trip->pipeline->new_key_run >= needed && trip->batch->attempts == 1 &&
           !trip->source->reach.has_rules;
}

static enum write_step first_step(const struct trip *trip, const struct entry *entry)
{
    const struct source *source = trip->source;
    const struct item *item = entry->item;
    if (entry->wave > 0) {
        return STEP_FOLLOW;
    }
    if (may_guess_new(trip) && write_inserts(source, item)) {
        return STEP_INSERT_NEW;
    }
    const bool looks_first =
        item->op == CARPOOL_INSERT || source->reach.may_skip || entry->wants_old_version;
    return looks_first ? STEP_PROBE : STEP_CHANGE;
}

void run_write(struct trip *trip)
{
    struct merged_run *run = arena_take(&trip->arena, sizeof *run);
    *run = (struct merged_run){
        .steps = arena_take(&trip->arena, trip->batch->count * sizeof(enum write_step)),
        .gathered = arena_take(&trip->arena, trip->count * sizeof(struct entry *)),
    };
    memset(run->steps, STEP_DONE, trip->batch->count * sizeof(enum write_step));
    trip->runner_state = run;
    write_sort(trip->entries, trip->count);
    for (uint32_t i = 0; i < trip->count; i++) {
        struct entry *entry = trip->entries[i];
        if (entry->item->key_count == 0) {
            settle_as_absent(trip, entry);
        } else {
            settle(trip, entry, first_step(trip, entry), CARPOOL_OK);
        }
    }
    trip_send_begin(trip);
    turn_send_take(trip);
    send_round(trip);
}
