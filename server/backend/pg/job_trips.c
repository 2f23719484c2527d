/* Each of these trips is a single round, COMMIT included, so a replica that freezes never holds a
 * line's lock. That is safe because each may be done twice. For the same reason nothing large is
 * returned before the COMMIT. */
#include "server/backend/pg/job_trips.h"

#include "proto/json/write.h"
#include "server/backend/pg/connection/session_settings.h"
#include "server/backend/pg/sql/rows.h"
#include "server/base/memory.h"

/* Every operation on tickets starts with these parameters. */
#define RULES "$4::text::carpool.job_rules"
#define TICKET_ARGUMENTS "$1, $2, $3, " RULES
/* The type of a parameter that is not used must be given. */
#define IGNORING_NUMBERS " WHERE $1::int8[] IS NOT NULL"

static const struct job_store *store_of(const struct trip *trip)
{
    return CONTAINER_OF(trip->pipeline, struct job_route, pipeline)->store;
}

static void send_plain(struct trip *trip, const char *sql)
{
    connection_send(trip->connection, &(struct statement){.sql = sql, .is_unprepared = true});
}

static void send_settings(struct trip *trip)
{
    if (trip->pipeline->backend->config->pooler) {
        send_plain(trip, "SELECT " SESSION_SETTINGS("true"));
    }
}

/* What is counted after taking a lock must be seen afresh, whatever the database's default. */
static void send_begin(struct trip *trip)
{
    send_plain(trip, "BEGIN ISOLATION LEVEL READ COMMITTED");
    send_settings(trip);
}

/* The items' numbers, an array for each of their fields, and the rules. */
static struct params *params_of_items(struct trip *trip)
{
    struct params *params = trip_new_params(trip);
    params_add_batch(params, trip->source, shape_of_item(trip->batch->entries[0].item),
                     trip_group(trip));
    params_add_text(params, store_of(trip)->rules);
    return params;
}

static void send_with(struct trip *trip, const char *sql, struct params *params,
                      result_reader *read)
{
    connection_send(trip->connection,
                    &(struct statement){.sql = sql, .params = params, .read = read});
}

static void expect_tickets(struct trip *trip)
{
    for (uint32_t i = 0; i < trip->count; i++) {
        trip->entries[i]->status = CARPOOL_NOT_FOUND;
        trip->entries[i]->message = "no such ticket";
    }
}

static void read_rows(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    struct trip *trip = trip_of(listener);
    for (int row = 0; row < PQntuples(result); row++) {
        struct entry *entry = rows_numbered_entry(result, row, 0, trip->batch);
        if (entry->status == CARPOOL_OK || entry->status == CARPOOL_NOT_FOUND) {
            entry->status = CARPOOL_OK;
            entry->message = NULL;
            trip_take_row(trip, entry, result, row, 0);
        }
    }
}

static void commit_with_tickets(struct trip *trip, struct params *params)
{
    send_with(trip, "SELECT * FROM carpool.tickets(" TICKET_ARGUMENTS ", false)", params,
              read_rows);
    trip_commit(trip);
}

void run_look(struct trip *trip)
{
    expect_tickets(trip);
    send_settings(trip);
    const struct statement look = {
        .sql = "SELECT * FROM carpool.tickets(" TICKET_ARGUMENTS ", true)",
        .params = params_of_items(trip),
        .read = read_rows,
        .streams = true,
    };
    connection_send(trip->connection, &look);
    if (store_of(trip)->config->jobs.abandon_after_us > 0) {
        send_with(trip,
                  "SELECT set_config('synchronous_commit', 'off', true), "
                  "carpool.keep_wanted($2, $3, " RULES ")" IGNORING_NUMBERS,
                  look.params, NULL);
    }
    trip_end_round(trip, trip_succeed);
}

void run_cancel(struct trip *trip)
{
    expect_tickets(trip);
    send_begin(trip);
    struct params *params = params_of_items(trip);
    send_with(trip, "SELECT carpool.cancel_jobs($2, $3, " RULES ")" IGNORING_NUMBERS, params, NULL);
    commit_with_tickets(trip, params);
}

/* A JSON field goes in as a string, which keeps every byte of it. */
static struct carpool_value value_of_cell(const struct cell *cell, enum field_type type)
{
    const enum carpool_type spelled = field_type_in_answers(type);
    if (cell->form == CELL_NULL) {
        return (struct carpool_value){.type = CARPOOL_NULL};
    }
    if (cell->form == CELL_INTEGER) {
        return (struct carpool_value){.type = spelled, .integer = cell->integer};
    }
    return (struct carpool_value){.type = spelled == CARPOOL_BYTES ? spelled : CARPOOL_TEXT,
                                  .text = cell_text(cell)};
}

/* Each of these appends one text of an array. */
typedef void item_speller(struct buffer *out, const struct item *item, const struct field *fields);

static void put_owner(struct buffer *out, const struct item *item, const struct field *fields)
{
    (void)fields;
    buffer_append_string(out, item->call->identity->name);
}

static void put_id(struct buffer *out, const struct item *item, const struct field *fields)
{
    (void)fields;
    buffer_append(out, item->call->request.job.data, item->call->request.job.size);
}

static void put_input(struct buffer *out, const struct item *item, const struct field *fields)
{
    buffer_append_string(out, "{");
    for (uint16_t i = 0; i < item->cell_count; i++) {
        const struct field *field = &fields[item->cells[i].field];
        const struct carpool_value value = value_of_cell(&item->cells[i], field->type);
        json_put_name(out, field->name);
        json_put_value(out, &value);
    }
    buffer_append_string(out, "}");
}

/* False if one of the texts is too large. */
static bool add_array(struct trip *trip, struct params *params, item_speller *put)
{
    struct buffer *texts = trip_new_sql(trip);
    bool fits = true;
    for (uint32_t i = 0; i < trip->count; i++) {
        const size_t start = wire_begin_text(texts);
        put(texts, trip->entries[i]->item, trip->source->fields);
        wire_end_text(texts, start);
        fits &= texts->size - start <= JOB_MOST_JSON_BYTES;
    }
    memory_require(!texts->failed);
    params_add_texts(params, buffer_text(texts), trip->count);
    return fits;
}

static void add_json_fields(struct trip *trip, struct params *params)
{
    struct buffer *names = trip_new_sql(trip);
    uint32_t count = 0;
    for (uint16_t i = 0; i < trip->source->schema.field_count; i++) {
        const struct field *field = &trip->source->fields[i];
        if (field->input && field_type_in_answers(field->type) == CARPOOL_JSON) {
            wire_put_text(names, field->name);
            count++;
        }
    }
    memory_require(!names->failed);
    params_add_texts(params, buffer_text(names), count);
}

/* As params_of_items gives for a look. */
static struct params *params_of_calls(struct trip *trip)
{
    struct params *params = trip_new_params(trip);
    params_add_numbers(params, trip_group(trip));
    add_array(trip, params, put_owner);
    add_array(trip, params, put_id);
    params_add_text(params, store_of(trip)->rules);
    return params;
}

/* Has the database read every value as the job will, so that a bad one is refused now. */
static void send_input_check(struct trip *trip)
{
    struct buffer *sql = trip_new_sql(trip);
    buffer_append_string(sql, "SELECT count(given.*) FROM (");
    sql_put_params_as_table(sql, trip->source);
    buffer_append_string(sql, " OFFSET 0) AS given");
    trip_send_batch(trip, (struct statement){.sql = buffer_string(sql)},
                    shape_of_item(trip->entries[0]->item), trip_group(trip));
}

static void read_refusals(struct pg_listener *listener, uint32_t subject, const PGresult *result)
{
    (void)subject;
    for (int row = 0; row < PQntuples(result); row++) {
        struct entry *entry = rows_numbered_entry(result, row, 0, trip_of(listener)->batch);
        const bool is_full = PQgetvalue(result, row, 1)[0] == 't';
        entry->status = is_full ? CARPOOL_OVERLOADED : CARPOOL_ALREADY_EXISTS;
        entry->message = is_full ? "the queue of jobs is full; not submitted, try again later"
                                 : "a job with this id has other input";
    }
}

void run_submit(struct trip *trip)
{
    send_begin(trip);
    send_input_check(trip);
    struct params *params = params_of_calls(trip);
    if (!add_array(trip, params, put_input)) {
        trip_abandon(trip, CARPOOL_TOO_LARGE, "the input would pass 32 MiB as JSON");
        trip_lose(trip);
        return;
    }
    add_json_fields(trip, params);
    send_with(trip,
              "SELECT * FROM carpool.submit_jobs(" TICKET_ARGUMENTS ", $5::text[]::jsonb[], $6)",
              params, read_refusals);
    commit_with_tickets(trip, params_of_calls(trip));
}

/* Tending and reporting have three fields each. */
#define RUNNER_RULES "$5::text::carpool.job_rules"
#define RUNNER_ITEMS \
    " FROM unnest($1::int8[], $2::text[], $3::text[], $4::text[]) AS b(n, first, second, third)"

void run_tend(struct trip *trip)
{
    send_begin(trip);
    struct params *params = params_of_items(trip);
    send_with(trip,
              "SELECT carpool.tend_line(first::uuid, second::uuid[], third::integer, " RUNNER_RULES
              ")" RUNNER_ITEMS,
              params, NULL);
    send_plain(trip, "COMMIT");
    send_settings(trip);
    send_with(trip,
              "SELECT n, runs.*" RUNNER_ITEMS
              ", carpool.runs_of(first::uuid, second::uuid[], " RUNNER_RULES ") AS runs",
              params, read_rows);
    trip_end_round(trip, trip_succeed);
}

void run_report(struct trip *trip)
{
    send_begin(trip);
    send_with(trip,
              "SELECT carpool.report_run(first::uuid, second, third, " RUNNER_RULES
              ")" RUNNER_ITEMS,
              params_of_items(trip), NULL);
    trip_commit(trip);
}
