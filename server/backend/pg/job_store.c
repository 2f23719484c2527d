#include "server/backend/pg/job_store.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/backend/pg/connection/session.h"
#include "server/backend/pg/job_trips.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"

enum {
    SECOND_US = 1000 * 1000,
    MOST_INPUTS = 3,
    MOST_OUTPUTS = 5,
};

struct output {
    const char *name;
    enum field_type type;
};

static const struct output ticket[MOST_OUTPUTS + 1] = {
    {"state", FIELD_TEXT},
    {"position", FIELD_INTEGER},
    {"result", FIELD_JSON},
    {"error", FIELD_TEXT},
};

static const struct output runs[MOST_OUTPUTS + 1] = {
    {"queued", FIELD_INTEGER}, {"run", FIELD_TEXT},   {"id", FIELD_TEXT},
    {"field", FIELD_TEXT},     {"value", FIELD_TEXT},
};

static const struct output nothing[1];

/* Tending keeps leases alive. So it takes from the share that writes cannot use up, and it soon
 * leaves a hung connection for another. */
static const struct operation {
    const char *name;
    void (*run)(struct trip *trip);
    enum pool_use use;
    int64_t timeout_s;
    const char *inputs[MOST_INPUTS + 1];
    const struct output *outputs; /* up to one with no name */
} operations[JOB_OPERATION_COUNT] = {
    [JOB_SUBMIT] = {"submit", run_submit, POOL_WRITE, 30, {NULL}, ticket},
    [JOB_LOOK] = {"look", run_look, POOL_READ, 30, {"owner", "id"}, ticket},
    [JOB_CANCEL] = {"cancel", run_cancel, POOL_WRITE, 30, {"owner", "id"}, ticket},
    [JOB_TEND] = {"tend", run_tend, POOL_READ, 5, {"runner", "held", "room"}, runs},
    [JOB_REPORT] = {"report", run_report, POOL_WRITE, 30, {"run", "ending", "detail"}, nothing},
};

char *job_store_set_up(const struct config *config)
{
    char *reason = NULL;
    PGconn *session = session_open(config, &reason);
    if (session == NULL) {
        char *error = memory_printf("cannot connect to the database: %s", reason);
        free(reason);
        return error;
    }
    const struct own_schema_problem problem = own_schema_migrate(session);
    PQfinish(session);
    return problem.message;
}

/* A column for a field that has none in the user's SQL. */
static struct column plain_column(struct source *source, enum field_type type)
{
    static const char *const names[] = {
        [CARPOOL_INTEGER] = "bigint", [CARPOOL_BOOLEAN] = "boolean", [CARPOOL_DECIMAL] = "numeric",
        [CARPOOL_TEXT] = "text",      [CARPOOL_BYTES] = "bytea",     [CARPOOL_JSON] = "json",
    };
    const char *name = names[field_type_in_answers(type)];
    const char *numbered = arena_printf(&source->arena, "c%u", source->schema.field_count).data;
    return (struct column){
        .type = {.field_type = type == FIELD_ARRAY ? FIELD_JSON : type,
                 .declared = name,
                 .base = name,
                 .rounded = name},
        .name = numbered,
        .quoted = numbered,
    };
}

static uint16_t add_plain_field(struct source *source, const char *name, enum field_type type)
{
    const struct column column = plain_column(source, type);
    return source_add_field(source, name, &column);
}

/* `columns` is NULL for a plug-in. */
static void add_job_inputs(struct source *source, const struct schema *schema,
                           const struct column *columns)
{
    for (uint16_t i = 0; i < schema->field_count && schema->fields[i].input; i++) {
        const struct field *field = &schema->fields[i];
        const struct column column =
            columns != NULL ? columns[i] : plain_column(source, field->type);
        source->fields[source_add_field(source, "", &column)] = *field;
    }
}

static struct source *new_source(const struct job_store *store, enum job_operation number,
                                 const struct schema *job_schema)
{
    const struct operation *operation = &operations[number];
    struct source *source = source_new();
    source_reserve(source, job_schema->field_count + MOST_INPUTS + MOST_OUTPUTS);
    if (number == JOB_SUBMIT) {
        add_job_inputs(source, job_schema,
                       store->own_source != NULL ? store->own_source->columns : NULL);
    }
    for (const char *const *name = operation->inputs; *name != NULL; name++) {
        source->fields[add_plain_field(source, *name, FIELD_TEXT)].input = true;
    }
    const bool is_read = number == JOB_LOOK;
    source->schema.kind = is_read ? SCHEMA_QUERY : SCHEMA_COMMAND;
    source->schema.readable = is_read;
    source->schema.writable = !is_read;
    source->schema.key_count = is_read ? source->schema.field_count : 0;
    for (const struct output *output = operation->outputs; output->name != NULL; output++) {
        source_add_output(source, add_plain_field(source, output->name, output->type));
    }
    return source;
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)kind;
    (void)aside;
    const struct job_route *pipeline = CONTAINER_OF(handler, struct job_route, pipeline.handler);
    return pool_has_room(pipeline->pipeline.backend->pool, pipeline->use);
}

static void start(struct handler *handler, struct batch *batch)
{
    struct job_route *pipeline = CONTAINER_OF(handler, struct job_route, pipeline.handler);
    trip_start(&pipeline->pipeline, batch, pipeline->use);
}

/* With one batch of each operation in flight, submits take their places in arrival order. */
static void add_pipeline(struct job_store *store, enum job_operation number,
                         struct backend *backend, const struct schema *job_schema)
{
    const struct operation *operation = &operations[number];
    struct job_route *pipeline = &store->pipelines[number];
    pipeline->store = store;
    pipeline->use = operation->use;
    pipeline->config.settings = (struct pipeline_settings){
        .name = memory_printf(CORE_HIDDEN_PREFIX "%s.%s", store->config->settings.name,
                              operation->name),
        .is_hidden = true,
        .batch_size = 1024,
        .max_concurrency = 1,
        .capacity = 65536,
        .timeout_us = operation->timeout_s * SECOND_US,
        .deduplicate = number == JOB_LOOK,
    };
    pipeline->pipeline = (struct pg_pipeline){
        .handler = {.has_room = has_room, .start = start},
        .backend = backend,
        .config = &pipeline->config,
        .source = new_source(store, number, job_schema),
        .run = operation->run,
    };
    free(core_add_pipeline(engine_core(backend->engine), &pipeline->config.settings,
                           &pipeline->pipeline.source->schema, &pipeline->pipeline.handler));
}

/* After a comma. Nothing, which is null, for 0. */
static void put_interval(struct buffer *out, int64_t interval_us)
{
    buffer_append_string(out, ",");
    if (interval_us > 0) {
        buffer_printf(out, "%" PRId64 ".%06" PRId64 "s", interval_us / SECOND_US,
                      interval_us % SECOND_US);
    }
}

/* A pipeline's name has no character that would need quoting. */
static char *spell_rules(const struct pipeline_config *config)
{
    const struct jobs_config *jobs = &config->jobs;
    struct buffer rules = {0};
    buffer_printf(&rules, "(%s,%u,%u,%u", config->settings.name, jobs->max_running, jobs->capacity,
                  jobs->max_attempts);
    put_interval(&rules, jobs->abandon_after_us);
    put_interval(&rules, jobs->keep_for_us);
    put_interval(&rules, jobs->lease_us);
    char *spelled = memory_printf("%s)", buffer_string(&rules));
    memory_require(!rules.failed);
    buffer_free(&rules);
    return spelled;
}

struct job_store *job_store_open(struct postgres *postgres, const struct pipeline_config *config,
                                 const struct schema *plugin)
{
    struct job_store *store = memory_new(1, sizeof *store);
    store->config = config;
    store->rules = spell_rules(config);
    const struct schema *job_schema = plugin;
    if (plugin == NULL) {
        store->own_route = postgres_pipeline(postgres, config);
        store->own_source = source_retain(store->own_route->source);
        job_schema = &store->own_source->schema;
        job_sql_adopt(store->own_route);
    }
    for (enum job_operation number = 0; number < JOB_OPERATION_COUNT; number++) {
        add_pipeline(store, number, postgres_backend(postgres), job_schema);
    }
    return store;
}

void job_store_close(struct job_store *store)
{
    for (size_t i = 0; i < JOB_OPERATION_COUNT; i++) {
        source_release(store->pipelines[i].pipeline.source);
        free(store->pipelines[i].config.settings.name);
    }
    source_release(store->own_source);
    free(store->rules);
    free(store);
}

struct handler *job_store_handler(const struct job_store *store)
{
    return store->own_route != NULL ? &store->own_route->handler : NULL;
}

const char *job_store_rules(const struct job_store *store)
{
    return store->rules;
}

const struct schema *job_store_input_schema(const struct job_store *store)
{
    return &store->pipelines[JOB_SUBMIT].pipeline.source->schema;
}

struct call *job_call_new(struct request request, struct carpool_row row)
{
    struct buffer record = {0};
    request.item_count = 1;
    request_put_header(&record, &request);
    request_put_item(&record, &(struct request_item){.return_row = true});
    wire_put_text(&record, (struct carpool_text){row.data, row.size});
    memory_require(!record.failed);
    struct call *call = call_new(buffer_text(&record));
    buffer_free(&record);
    return call;
}

struct call *job_store_call(const struct job_store *store, enum job_operation operation,
                            const struct request *request, struct carpool_row row)
{
    const struct request hidden = {
        .tag = request->tag,
        .kind = operation == JOB_LOOK ? CARPOOL_QUERY : CARPOOL_UPDATE,
        .timeout_ms = request->timeout_ms,
        .pipeline = text_of(store->pipelines[operation].config.settings.name),
        .job = request->job,
    };
    return job_call_new(hidden, row);
}

struct call *job_store_call_with(const struct job_store *store, enum job_operation operation,
                                 const struct request *request, const struct carpool_text *texts)
{
    const char *const *names = operations[operation].inputs;
    struct buffer fields = {0};
    for (size_t i = 0; names[i] != NULL; i++) {
        row_put_field(&fields, text_of(names[i]),
                      &(struct carpool_value){.type = CARPOOL_TEXT, .text = texts[i]});
    }
    memory_require(!fields.failed);
    struct call *call =
        job_store_call(store, operation, request, (struct carpool_row){fields.data, fields.size});
    buffer_free(&fields);
    return call;
}
