#include "server/backend/pg/table/table_write.h"

#include <stdlib.h>

#include "server/core/batch/key_sort.h"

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

bool write_is_alike(const struct entry *first, const struct entry *second)
{
    return compare_kinds(first, second) == 0;
}

static uint32_t run_length(struct entry *const *entries, uint32_t count)
{
    uint32_t length = 1;
    while (length < count && write_is_alike(entries[0], entries[length])) {
        length++;
    }
    return length;
}

void write_sort(struct entry **entries, uint32_t count)
{
    uint32_t length = run_length(entries, count);
    if (length < count) {
        qsort(entries, count, sizeof(struct entry *), compare_entries);
        length = run_length(entries, count);
    }
    for (uint32_t start = 0; start < count; start += length) {
        length = start > 0 ? run_length(entries + start, count - start) : length;
        key_sort(entries + start, length);
    }
}

struct entry_group write_first_run(const struct trip *trip, struct entry **entries, uint32_t count)
{
    return (struct entry_group){trip->batch, entries, run_length(entries, count)};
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

bool write_inserts(const struct source *source, const struct item *item)
{
    return op_inserts(item->op) && item->expected == NULL && key_is_insertable(source, item);
}

void write_settle_absent(const struct source *source, struct entry *entry)
{
    const struct item *item = entry->item;
    entry->message = NULL;
    if (write_inserts(source, item)) {
        entry->status = CARPOOL_OK;
    } else if (!op_inserts(item->op)) {
        entry->status = CARPOOL_NOT_FOUND;
    } else if (item->expected != NULL) {
        entry->status = CARPOOL_CONFLICT;
    } else {
        entry->status = CARPOOL_INVALID;
        entry->message = "the database generates this key; leave it out to insert a row";
    }
}

struct shape write_probe_shape(const struct source *source, const struct item *item)
{
    struct shape shape = shape_of_item(item);
    const struct cell *version = item_cell(item, source->schema.version);
    shape.count = version != NULL ? (uint16_t)(version - item->cells + 1) : item->key_count;
    return shape;
}

static void send_built(struct trip *trip, struct entry_group group, struct shape shape,
                       struct statement statement)
{
    statement.sql = buffer_string(&trip->pipeline->postgres->sql);
    statement.subject = group.count == 1 ? trip_subject_of(trip, group.entries[0]) : 0;
    trip_send_batch(trip, statement, shape, group);
}

void write_send_probe(struct trip *trip, struct entry_group group, struct shape shape,
                      result_reader *read)
{
    sql_put_probe(trip_new_sql(trip), trip->source, group.entries[0]->item, shape);
    send_built(trip, group, shape, (struct statement){.read = read});
}

void write_send_change(struct trip *trip, struct entry_group group, struct shape shape,
                       result_reader *read)
{
    const struct item *item = group.entries[0]->item;
    const bool streams = item->return_row && !trip->source->outputs_bounded && !shape.is_single;
    sql_put_change(trip_new_sql(trip), trip->source, item, shape);
    send_built(trip, group, shape, (struct statement){.read = read, .streams = streams});
}

static void read_was_stale(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    if (PQntuples(result) > 0) {
        trip_entry_of(trip_of(listener), subject)->status = CARPOOL_STALE;
    }
}

/* If a key is taken after all, by a race or a trigger, the batch fails and is split. An upsert that
 * fails so even alone runs once more, and then goes through ON CONFLICT if it can. */
void write_send_insert(struct trip *trip, struct entry_group group, struct shape shape,
                       bool if_absent, result_reader *read)
{
    const struct source *source = trip->source;
    const struct entry *first = group.entries[0];
    const bool is_lone_upsert =
        trip->batch->count == 1 && first->item->op != CARPOOL_INSERT && !first->wants_old_version;
    const bool is_first_try = trip->batch->attempts == 1;
    const bool or_update = is_lone_upsert && !is_first_try && source->can_arbitrate;
    trip->may_lose_race = is_lone_upsert && is_first_try;
    sql_put_insert(trip_new_sql(trip), source, first->item, shape,
                   (struct insert_terms){if_absent, or_update});
    send_built(trip, group, shape, (struct statement){.read = read});
    if (or_update && source->schema.version != NO_FIELD) {
        const struct statement was_stale = {
            .sql = SQL_WAS_STALE, .read = read_was_stale, .subject = trip_subject_of(trip, first)};
        connection_send(trip->connection, &was_stale);
    }
}

void write_read_row(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    struct trip *trip = trip_of(listener);
    if (PQntuples(result) > 0 && PQnfields(result) > 1 && trip_check_columns(trip, result, 0)) {
        trip_take_row(trip, trip_entry_of(trip, subject), result, 0, 0);
    }
}

uint32_t write_row_count(const PGresult *result)
{
    return (uint32_t)strtoul(PQcmdTuples((PGresult *)result), NULL, 10);
}
