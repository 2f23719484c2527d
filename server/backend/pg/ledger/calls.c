/* The calls about a producer that write no row of the user's. Each is one statement, whose
 * parameters are the producer's owner and name and then the call's fields. */
#include "server/backend/pg/ledger/ledger.h"
#include "server/backend/pg/sql/rows.h"
#include "server/engine/engine.h"

#define INPUT(its_name, its_type) \
    .name = {its_name, sizeof(its_name) - 1}, .type = (its_type), .input = true
#define LAST_IMPORT_SLOT ((INT64_C(1) << 36) - 1)

static const struct field reserve_fields[] = {
    {INPUT("count", FIELD_INTEGER), .sql_type = "bigint", .lowest = INT64_MIN, .highest = INT64_MAX,
     .min = "1", .max = "1000000000"},
};

/* ledger.sql explains imports, and client/cli/import/manifest.h their steps. */
static const struct field import_fields[] = {
    {INPUT("step", FIELD_TEXT), .sql_type = "text"},
    {INPUT("producer", FIELD_TEXT), .sql_type = "text"},
    {INPUT("generation", FIELD_INTEGER), .sql_type = "bigint", .highest = LAST_IMPORT_SLOT},
    {INPUT("first", FIELD_INTEGER), .sql_type = "bigint", .highest = LAST_IMPORT_SLOT},
    {INPUT("digests", FIELD_TEXT), .sql_type = "text"},
};

static const struct ledger_operation {
    const struct field *fields;
    uint16_t field_count;
    const char *sql;
} reserve = {reserve_fields, COUNT_OF(reserve_fields),
             "SELECT carpool.reserve($1, $2, $3) AS first"},
  track_import = {import_fields, COUNT_OF(import_fields),
                  "SELECT * FROM carpool.track_import($1, $2, $3, $4, $5, $6, $7::text::int8[])"};

/* Lives in its call's memory. */
struct ledger_call {
    struct script script;
    struct ledger *ledger;
    struct call *call;
    const struct ledger_operation *operation;
    bool has_asked_for_schema;
    bool has_reserved_again;
};

static struct ledger_call *ledger_call_of(struct script *script)
{
    return CONTAINER_OF(script, struct ledger_call, script);
}

static void read_answer(struct pg_listener *listener, [[maybe_unused]] uint32_t subject,
                        const PGresult *result)
{
    struct buffer row = {0};
    rows_put_own(result, 0, 0, &row);
    service_set_row(ledger_call_of(script_of(listener))->call, buffer_text(&row));
    buffer_free(&row);
}

static void send_statement(struct pg_listener *listener)
{
    struct script *script = script_of(listener);
    const struct ledger_call *asked = ledger_call_of(script);
    const struct own_schema_problem *problem = &asked->ledger->problem;
    const struct call *call = asked->call;
    if (!asked->ledger->is_ready) {
        script_skip(script, VERDICT_REFUSED, outcome_of(problem->status, problem->message));
        return;
    }
    script_send_begin(script);
    params_add_text(&script->params, call->identity->name);
    params_add_bytes(&script->params, call->request.producer);
    for (uint16_t i = 0; i < asked->operation->field_count; i++) {
        params_add_cell(&script->params, &asked->operation->fields[i], &call->items->cells[i]);
    }
    script_send(script, (struct statement){.sql = asked->operation->sql, .read = read_answer});
    script_commit(script);
}

static void set_up_and_send(struct script *script)
{
    ledger_set_up(ledger_call_of(script)->ledger, script->connection, send_statement);
}

/* If the schema has been dropped, it is made again. That is tried once for each call. */
static void on_done(struct script *script, enum verdict verdict, struct carpool_outcome outcome)
{
    struct ledger_call *asked = ledger_call_of(script);
    const bool lacks_schema = text_is(outcome.sqlstate, "3F000") ||
                              text_is(outcome.sqlstate, "42883") ||
                              text_is(outcome.sqlstate, "42P01");
    if (lacks_schema && !asked->has_asked_for_schema) {
        asked->has_asked_for_schema = true;
        asked->ledger->is_ready = false;
        script_start(script, script->deadline_us);
        return;
    }
    /* A second reserve at worst wastes a block of numbers. */
    if (verdict == VERDICT_UNKNOWN && asked->operation == &reserve && !asked->has_reserved_again) {
        asked->has_reserved_again = true;
        script_start(script, script->deadline_us);
        return;
    }
    if (verdict != VERDICT_DONE) {
        service_set_failure(asked->call, outcome);
    }
    service_hand_back(asked->call);
}

void ledger_take_call(struct call_service *service, struct call *call)
{
    struct ledger *ledger = CONTAINER_OF(service, struct ledger, service);
    const struct ledger_operation *operation =
        call->request.kind == CARPOOL_RESERVE_SEQUENCES ? &reserve : &track_import;
    const struct schema schema = {
        .kind = SCHEMA_COMMAND,
        .fields = operation->fields,
        .field_count = operation->field_count,
        .version = NO_FIELD,
    };
    const struct carpool_outcome problem = service_bind(call, &schema);
    if (problem.status != CARPOOL_OK) {
        service_set_failure(call, problem);
        service_hand_back(call);
        return;
    }
    struct ledger_call *asked = arena_take(&call->arena, sizeof *asked);
    *asked = (struct ledger_call){
        .script = {.pool = ledger->pool,
                   .use = POOL_WRITE,
                   .timeout_us = SERVICE_TIMEOUT_US,
                   .send = set_up_and_send,
                   .done = on_done},
        .ledger = ledger,
        .call = call,
        .operation = operation,
    };
    script_start(&asked->script, call->arrived_us + service_timeout_us(call));
}
