#include "server/backend/pg/trip/numbering.h"

#include <stdlib.h>

#include "server/backend/pg/sql/rows.h"
#include "server/base/memory.h"

#define SQLSTATE_NUMBER_USED "40CP1"

enum {
    LOOK_FIRST_US = 1000 * 1000,
    MANY_PRODUCERS = 32,
};

/* Only a trip with numbered entries has one. */
struct numbered_writes {
    struct entry **entries; /* those that have a producer, by producer and number */
    uint32_t count;
    bool found_resend; /* after the trip had failed */
};

static struct ledger *ledger_of(const struct trip *trip)
{
    return &trip->pipeline->postgres->ledger;
}

static bool has_producer(const struct entry *entry)
{
    return entry->item->call->request.producer.size > 0;
}

static bool has_numbered(const struct trip *trip)
{
    return trip->numbering != NULL && trip->numbering->count > 0;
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
static struct numbered_writes *list_numbered(struct trip *trip)
{
    struct numbered_writes *numbering = NULL;
    for (uint32_t i = 0; i < trip->count; i++) {
        if (!has_producer(trip->entries[i])) {
            continue;
        }
        if (numbering == NULL) {
            numbering = arena_take(&trip->arena, sizeof *numbering);
            *numbering = (struct numbered_writes){
                .entries = arena_take(&trip->arena, trip->count * sizeof(struct entry *))};
        }
        numbering->entries[numbering->count++] = trip->entries[i];
    }
    if (numbering != NULL) {
        qsort(numbering->entries, numbering->count, sizeof(struct entry *), compare_numbers);
    }
    return numbering;
}

static bool repeats_a_number(const struct numbered_writes *numbering)
{
    for (uint32_t i = 1; i < numbering->count; i++) {
        if (compare_numbers(&numbering->entries[i - 1], &numbering->entries[i]) == 0) {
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
    trip->numbering->count = keep_unsettled(trip->numbering->entries, trip->numbering->count);
    if (trip->count > 0) {
        trip->plan.first_step(trip);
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
        ledger_of(trip)->look_first_until_us = trip->batch->sent_us + LOOK_FIRST_US;
        trip->numbering->found_resend = trip->phase == TRIP_RECOVERING;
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

static void send_look_up_of_all(struct trip *trip)
{
    send_look_up(
        trip, (struct entry_group){trip->batch, trip->numbering->entries, trip->numbering->count});
}

static void screen(struct pg_listener *listener)
{
    struct trip *trip = trip_of(listener);
    const struct ledger *ledger = ledger_of(trip);
    const struct batch *batch = trip->batch;
    if (!ledger->is_ready) {
        const char *message = arena_printf(&trip->arena, "%s", ledger->problem.message).data;
        for (uint32_t i = 0; i < trip->numbering->count; i++) {
            trip->numbering->entries[i]->status = ledger->problem.status;
            trip->numbering->entries[i]->message = message;
        }
        run_the_rest(trip);
    } else if (batch->attempts > 1 || batch->aside ||
               batch->sent_us < ledger->look_first_until_us) {
        trip_send_settings(trip);
        send_look_up_of_all(trip);
        trip_end_round(trip, run_the_rest);
    } else {
        trip->plan.first_step(trip);
    }
}

void numbering_screen(struct trip *trip)
{
    trip->numbering = list_numbered(trip);
    if (trip->numbering == NULL) {
        trip->plan.first_step(trip);
    } else if (repeats_a_number(trip->numbering)) {
        /* Only one of the two may run, and the other's answer depends on it. Have them split up. */
        trip_finish(trip, VERDICT_FAULT, true);
    } else {
        ledger_set_up(ledger_of(trip), trip->connection, screen);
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
void numbering_send_record(struct trip *trip)
{
    if (!has_numbered(trip)) {
        return;
    }
    const size_t list_bytes = trip->numbering->count * sizeof(struct entry *);
    struct entry **applied = arena_take(&trip->arena, list_bytes);
    struct entry **refused = arena_take(&trip->arena, list_bytes);
    uint32_t applied_count = 0;
    uint32_t refused_count = 0;
    for (uint32_t i = 0; i < trip->numbering->count; i++) {
        struct entry *entry = trip->numbering->entries[i];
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

bool numbering_send_second_look(struct trip *trip)
{
    if (!has_numbered(trip)) {
        return false;
    }
    send_look_up_of_all(trip);
    return true;
}

bool numbering_found_resend(const struct trip *trip)
{
    return trip->numbering != NULL && trip->numbering->found_resend;
}

void numbering_notice_error(struct trip *trip, const PGresult *error)
{
    if (text_is(error_field(error, PG_DIAG_SQLSTATE), SQLSTATE_NUMBER_USED)) {
        ledger_of(trip)->look_first_until_us = trip->batch->sent_us + LOOK_FIRST_US;
    } else if (has_numbered(trip) && error_meaning(error).may_be_schema_change) {
        ledger_of(trip)->is_ready = false;
    }
}
