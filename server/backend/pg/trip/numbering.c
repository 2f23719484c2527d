#include "server/backend/pg/trip/numbering.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/backend/pg/sql/rows.h"
#include "server/backend/pg/trip/trip.h"
#include "server/base/memory.h"
#include "server/log/log.h"

#define SQLSTATE_NUMBER_USED "40CP1"

enum {
    WARY_US = 1000 * 1000,
    MANY_PRODUCERS = 32,
    MIGRATION_PAUSE_US = 1000 * 1000,
    LONGEST_PRUNE_INTERVAL_US = 60 * 1000 * 1000,
};

static struct ledger *ledger_of(const struct trip *trip)
{
    return &trip->pipeline->backend->ledger;
}

static bool has_producer(const struct entry *entry)
{
    return entry->item->call->request.producer.size > 0;
}

static int compare_producers(const struct call *a, const struct call *b)
{
    /* An identity with two tokens is two structs with one name. */
    const int order = a->identity == b->identity ? 0 : strcmp(a->identity->name, b->identity->name);
    return order != 0 ? order : text_compare(a->request.producer, b->request.producer);
}

static int compare_numbers(const void *first, const void *second)
{
    const struct item *a = (*(const struct entry *const *)first)->item;
    const struct item *b = (*(const struct entry *const *)second)->item;
    const int order = compare_producers(a->call, b->call);
    return order != 0 ? order : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* In one order for all batches, so that they lock producers' rows without deadlock. */
static void list_numbered(struct trip *trip)
{
    for (uint32_t i = 0; i < trip->count; i++) {
        if (has_producer(trip->entries[i])) {
            if (trip->numbered == NULL) {
                trip->numbered = arena_take(&trip->arena, trip->count * sizeof(struct entry *));
            }
            trip->numbered[trip->numbered_count++] = trip->entries[i];
        }
    }
    if (trip->numbered_count > 1) {
        qsort(trip->numbered, trip->numbered_count, sizeof(struct entry *), compare_numbers);
    }
}

static bool has_twins(const struct trip *trip)
{
    for (uint32_t i = 1; i < trip->numbered_count; i++) {
        if (trip->numbered[i]->item->has_sequence &&
            compare_numbers(&trip->numbered[i - 1], &trip->numbered[i]) == 0) {
            return true;
        }
    }
    return false;
}

static uint32_t keep_unsettled(struct entry **entries, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (entries[i]->status == CARPOOL_OK) {
            entries[kept++] = entries[i];
        }
    }
    return kept;
}

static void run_the_rest(struct trip *trip)
{
    trip->count = keep_unsettled(trip->entries, trip->count);
    trip->numbered_count = keep_unsettled(trip->numbered, trip->numbered_count);
    if (trip->count > 0) {
        trip->after_screening(trip);
    } else {
        trip_end_round(trip, trip_succeed);
    }
}

static void read_used(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        struct entry *entry = rows_numbered_entry(result, row, 0, trip->batch);
        const bool took_effect = PQgetvalue(result, row, 1)[0] == 't';
        entry->status = took_effect ? CARPOOL_DUPLICATE : CARPOOL_UNKNOWN;
        entry->message = took_effect ? NULL
                                     : "this sequence number is below what is remembered of its "
                                       "producer; it did not run now, but may have before";
        ledger_of(trip)->wary_until_us = trip->batch->sent_us + WARY_US;
        trip->is_settled = trip->is_recovering;
    }
}

static void send_look_up(struct trip *trip, struct entry_group group)
{
    const struct statement look_up = {
        .sql = "SELECT * FROM carpool.look_up($1, $2, $3, $4)",
        .params = trip_new_params(trip),
        .read = read_used,
    };
    params_add_numbers(look_up.params, group);
    params_add_producers(look_up.params, group);
    params_add_sequences(look_up.params, group);
    connection_send(trip->connection, &look_up);
}

static struct entry_group numbered_group(const struct trip *trip)
{
    return (struct entry_group){trip->batch, trip->numbered, trip->numbered_count};
}

static void screen(struct trip *trip)
{
    const struct ledger *ledger = ledger_of(trip);
    const struct batch *batch = trip->batch;
    if (!ledger->is_ready) {
        const char *message = arena_printf(&trip->arena, "%s", ledger->problem.message).data;
        for (uint32_t i = 0; i < trip->numbered_count; i++) {
            trip->numbered[i]->status = ledger->problem.status;
            trip->numbered[i]->message = message;
        }
        run_the_rest(trip);
    } else if (trip->numbered[0]->item->has_sequence &&
               (batch->attempts > 1 || batch->aside || batch->sent_us < ledger->wary_until_us)) {
        trip_send_settings(trip);
        send_look_up(trip, numbered_group(trip));
        trip_end_round(trip, run_the_rest);
    } else {
        trip->after_screening(trip);
    }
}

static void migrate(struct trip *trip, PGconn *session)
{
    trip->migration = own_schema_migrate(session);
}

static void on_migrated(struct trip *trip)
{
    struct ledger *ledger = ledger_of(trip);
    if (trip->migration.status != CARPOOL_OK && !connection_is_usable(trip->connection)) {
        free(trip->migration.message);
        trip_lose(trip);
        return;
    }
    free(ledger->problem.message);
    ledger->problem = trip->migration;
    ledger->is_ready = ledger->problem.status == CARPOOL_OK;
    ledger->tried_us = trip->batch->sent_us;
    if (!ledger->is_ready) {
        log_error("%s", ledger->problem.message);
    }
    screen(trip);
}

void ledger_screen(struct trip *trip, void (*step)(struct trip *trip))
{
    const struct ledger *ledger = ledger_of(trip);
    trip->after_screening = step;
    list_numbered(trip);
    const bool failed_lately = ledger->problem.status != CARPOOL_OK &&
                               trip->batch->sent_us - ledger->tried_us < MIGRATION_PAUSE_US;
    if (trip->numbered_count == 0) {
        step(trip);
    } else if (has_twins(trip)) {
        /* Only one of them may run, and the other's answer depends on it. Have them split up. */
        trip_finish(trip, VERDICT_FAULT, true);
    } else if (ledger->is_ready || failed_lately) {
        screen(trip);
    } else {
        trip_offload(trip, migrate, on_migrated);
    }
}

static void put_integer(struct buffer *out, int64_t integer)
{
    char digits[INTEGER_DIGITS];
    const struct carpool_text text = text_of_integer(integer, digits);
    buffer_append(out, text.data, text.size);
}

/* Spells the numbers of the first producer among `group` as a multirange; returns how many. */
static uint32_t put_ranges(struct buffer *out, struct entry_group group)
{
    const struct call *producer = group.entries[0]->item->call;
    int64_t last = group.entries[0]->item->sequence;
    buffer_append_string(out, "{[");
    put_integer(out, last);
    uint32_t count = 1;
    for (; count < group.count; count++) {
        const struct item *item = group.entries[count]->item;
        if (compare_producers(item->call, producer) != 0) {
            break;
        }
        if (item->sequence != last + 1) {
            buffer_append_string(out, ",");
            put_integer(out, last + 1);
            buffer_append_string(out, "),[");
            put_integer(out, item->sequence);
        }
        last = item->sequence;
    }
    buffer_append_string(out, ",");
    put_integer(out, last + 1);
    buffer_append_string(out, ")}");
    return count;
}

/* An UPDATE that has had to wait works out afresh each row that was changed meanwhile, which for
 * many producers is dear. So the waiting is done beforehand, at the first of their rows, and for as
 * long as carpool.record would. */
static void send_wait_for_turn(struct trip *trip, struct entry **first)
{
    const struct statement wait = {
        .sql = "SELECT set_config('lock_timeout', '250ms', true),"
               " carpool.lock_producer(($1::text[])[1], ($2::text[])[1]) IS NULL",
        .params = trip_new_params(trip),
    };
    params_add_producers(wait.params, (struct entry_group){trip->batch, first, 1});
    connection_send(trip->connection, &wait);
}

static void send_applied(struct trip *trip, struct entry **applied, uint32_t count)
{
    struct buffer *ranges = trip_new_sql(trip);
    uint32_t producer_count = 0;
    for (uint32_t done = 0; done < count;) {
        const size_t start = wire_begin_text(ranges);
        const uint32_t taken =
            put_ranges(ranges, (struct entry_group){trip->batch, applied + done, count - done});
        wire_end_text(ranges, start);
        applied[producer_count++] = applied[done];
        done += taken;
    }
    memory_require(!ranges->failed);
    if (producer_count >= MANY_PRODUCERS) {
        send_wait_for_turn(trip, applied);
    }
    const struct statement record = {
        .sql = "SELECT carpool.record($1, $2, $3::text[]::int8multirange[])",
        .params = trip_new_params(trip),
    };
    params_add_producers(record.params, (struct entry_group){trip->batch, applied, producer_count});
    params_add_texts(record.params, buffer_text(ranges), producer_count);
    connection_send(trip->connection, &record);
}

/* A write that was refused, say as ALREADY_EXISTS, may have been refused because of its own first
 * send. It changed nothing, so a look is enough to put its answer right. */
void ledger_send_record(struct trip *trip)
{
    if (trip->numbered_count == 0 || !trip->numbered[0]->item->has_sequence) {
        return;
    }
    const size_t list_bytes = trip->numbered_count * sizeof(struct entry *);
    struct entry **applied = arena_take(&trip->arena, list_bytes);
    struct entry **refused = arena_take(&trip->arena, list_bytes);
    uint32_t applied_count = 0;
    uint32_t refused_count = 0;
    for (uint32_t i = 0; i < trip->numbered_count; i++) {
        struct entry *entry = trip->numbered[i];
        if (carpool_status_succeeded(entry->status)) {
            applied[applied_count++] = entry;
        } else {
            refused[refused_count++] = entry;
        }
    }
    if (refused_count > 0) {
        send_look_up(trip, (struct entry_group){trip->batch, refused, refused_count});
    }
    if (applied_count > 0) {
        send_applied(trip, applied, applied_count);
    }
}

bool ledger_send_second_look(struct trip *trip)
{
    if (trip->numbered_count == 0 || !trip->numbered[0]->item->has_sequence) {
        return false;
    }
    send_look_up(trip, numbered_group(trip));
    return true;
}

void ledger_notice_error(struct trip *trip, const PGresult *error)
{
    if (text_is(error_field(error, PG_DIAG_SQLSTATE), SQLSTATE_NUMBER_USED)) {
        ledger_of(trip)->wary_until_us = trip->batch->sent_us + WARY_US;
    } else if (trip->numbered_count > 0 && error_meaning(error).may_be_schema_change) {
        ledger_of(trip)->is_ready = false;
    }
}

void ledger_send_prune(struct trip *trip)
{
    struct ledger *ledger = ledger_of(trip);
    const int64_t idle_us = trip->pipeline->backend->config->remember_producers_us;
    const int64_t interval_us =
        idle_us / 2 < LONGEST_PRUNE_INTERVAL_US ? idle_us / 2 : LONGEST_PRUNE_INTERVAL_US;
    if (!ledger->is_ready || trip->batch->sent_us - ledger->pruned_us < interval_us) {
        return;
    }
    ledger->pruned_us = trip->batch->sent_us;
    const struct statement prune = {
        .sql = "SELECT carpool.forget_idle_producers($1::text::int8)",
        .params = trip_new_params(trip),
        .is_unprepared = true,
    };
    params_add_text(prune.params, arena_printf(&trip->arena, "%" PRId64, idle_us).data);
    connection_send(trip->connection, &prune);
}
