/* The statements for a batch of submits, looks or cancels. Each may safely be done twice. Nothing
 * large is returned before a COMMIT, so a replica that freezes never holds a queue's lock. */
#include <stdlib.h>

#include "server/backend/pg/sql/rows.h"
#include "server/base/memory.h"
#include "server/jobs/queue.h"

/* The parameters that add_calls gives. */
#define NUMBERS "$1::text[]::int8[]"
#define CALLS "$2, $3, $4::text::carpool.job_rules"
/* The type of a parameter that is not used must be given. */
#define IGNORING_NUMBERS " WHERE $1::text[] IS NOT NULL"

static struct ticket_batcher *batcher_of(struct pg_listener *listener)
{
    return CONTAINER_OF(script_of(listener), struct ticket_batcher, script);
}

static void add_array(struct script *script, struct buffer *texts, uint32_t count)
{
    memory_require(!texts->failed);
    params_add_texts(&script->params, buffer_text(texts), count);
    buffer_free(texts);
}

/* Arrays of the calls' places in the batch, their owners and their ids; and the rules. */
static void add_calls(struct ticket_batcher *batcher)
{
    struct buffer numbers = {0};
    struct buffer owners = {0};
    struct buffer ids = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < batcher->count; i++) {
        const struct ticket_call *asked = batcher->calls[i];
        char digits[INTEGER_DIGITS];
        if (!asked->repeats_look) {
            wire_put_text(&numbers, text_of_integer(i, digits));
            wire_put_text(&owners, text_of(asked->call->identity->name));
            wire_put_text(&ids, asked->call->request.job);
            count++;
        }
    }
    add_array(&batcher->script, &numbers, count);
    add_array(&batcher->script, &owners, count);
    add_array(&batcher->script, &ids, count);
    params_add_text(&batcher->script.params, batcher->queue->rules);
}

static void send_for_calls(struct ticket_batcher *batcher, struct statement statement)
{
    add_calls(batcher);
    script_send(&batcher->script, statement);
}

static enum ticket_state state_of(struct carpool_text name)
{
    if (text_is(name, "queued") || text_is(name, "running")) {
        return TICKET_PENDING;
    }
    if (text_is(name, "done") || text_is(name, "failed")) {
        return TICKET_FINISHED;
    }
    return text_is(name, "cancelled") ? TICKET_CANCELLED : TICKET_ABANDONED;
}

static void take_ticket(struct ticket_batcher *batcher, const PGresult *result, int row)
{
    struct buffer ticket = {0};
    rows_put_own(result, row, 1, &ticket);
    uint32_t number = (uint32_t)rows_integer(result, row, 0);
    do {
        struct ticket_call *asked = batcher->calls[number++];
        if (!asked->has_result) {
            asked->has_result = true;
            asked->state = state_of(text_of(PQgetvalue(result, row, 1)));
            asked->position = PQgetisnull(result, row, 2) ? -1 : rows_integer(result, row, 2);
            service_set_row(asked->call, buffer_text(&ticket));
        }
    } while (number < batcher->count && batcher->calls[number]->repeats_look);
    buffer_free(&ticket);
}

static void read_tickets(struct pg_listener *listener, [[maybe_unused]] uint32_t subject,
                         const PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++) {
        take_ticket(batcher_of(listener), result, row);
    }
}

static void commit_with_tickets(struct ticket_batcher *batcher)
{
    const char *sql = "SELECT * FROM carpool.tickets(" NUMBERS ", " CALLS ", false)";
    send_for_calls(batcher, (struct statement){.sql = sql, .read = read_tickets});
    script_commit(&batcher->script);
}

static int compare_tickets(const void *first, const void *second)
{
    const struct call *a = (*(struct ticket_call *const *)first)->call;
    const struct call *b = (*(struct ticket_call *const *)second)->call;
    const int order = text_compare(a->request.job, b->request.job);
    return order != 0 ? order : strcmp(a->identity->name, b->identity->name);
}

void tickets_send_looks(struct ticket_batcher *batcher)
{
    struct ticket_call **calls = batcher->calls;
    qsort(calls, batcher->count, sizeof(struct ticket_call *), compare_tickets);
    for (uint32_t i = 1; i < batcher->count; i++) {
        calls[i]->repeats_look = compare_tickets(&calls[i - 1], &calls[i]) == 0;
    }
    script_send_settings(&batcher->script);
    const char *look = "SELECT * FROM carpool.tickets(" NUMBERS ", " CALLS ", true)";
    send_for_calls(batcher, (struct statement){.sql = look, .read = read_tickets, .streams = true});
    if (batcher->queue->config->jobs.abandon_after_us > 0) {
        const char *keep = "SELECT set_config('synchronous_commit', 'off', true), "
                           "carpool.keep_wanted(" CALLS ")" IGNORING_NUMBERS;
        send_for_calls(batcher, (struct statement){.sql = keep});
    }
    script_end_round(&batcher->script);
}

void tickets_send_cancels(struct ticket_batcher *batcher)
{
    script_send_begin(&batcher->script);
    const char *cancel = "SELECT carpool.cancel_jobs(" CALLS ")" IGNORING_NUMBERS;
    send_for_calls(batcher, (struct statement){.sql = cancel});
    commit_with_tickets(batcher);
}

static void read_refusals(struct pg_listener *listener, [[maybe_unused]] uint32_t subject,
                          const PGresult *result)
{
    const struct carpool_outcome full =
        outcome_of(CARPOOL_OVERLOADED, "the queue of jobs is full; not submitted, try again later");
    const struct carpool_outcome taken =
        outcome_of(CARPOOL_ALREADY_EXISTS, "a job with this id has other input");
    for (int row = 0; row < PQntuples(result); row++) {
        ticket_call_fail(batcher_of(listener)->calls[rows_integer(result, row, 0)],
                         PQgetvalue(result, row, 1)[0] == 't' ? full : taken);
    }
}

void tickets_send_submits(struct ticket_batcher *batcher)
{
    struct script *script = &batcher->script;
    struct buffer inputs = {0};
    if (!inputs_put_as_json(&inputs, batcher)) {
        buffer_free(&inputs);
        script_skip(script, VERDICT_FAULT,
                    outcome_of(CARPOOL_TOO_LARGE, "the input would pass 32 MiB as JSON"));
        return;
    }
    script_send_begin(script);
    inputs_send_checks(batcher);
    add_calls(batcher);
    add_array(script, &inputs, batcher->count);
    struct buffer names = {0};
    add_array(script, &names, inputs_put_json_names(&names, batcher->queue->inputs));
    const char *submit =
        "SELECT * FROM carpool.submit_jobs(" NUMBERS ", " CALLS ", $5::text[]::jsonb[], $6)";
    script_send(script, (struct statement){.sql = submit, .read = read_refusals});
    commit_with_tickets(batcher);
}
