#include "server/backend/pg/postgres.h"

#include <event2/event.h>
#include <stdlib.h>

#include "server/backend/pg/catalog/catalog.h"
#include "server/backend/pg/connection/session.h"
#include "server/backend/pg/imports.h"
#include "server/backend/pg/sequences.h"
#include "server/backend/pg/trip/turn.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

struct postgres {
    struct backend backend;
    /* Each second one pipeline is verified, so that even an idle server notices a changed table
     * or a hung database. */
    struct event *heartbeat;
    size_t next_verified;
};

static enum pool_use use_of(enum batch_kind kind, bool aside)
{
    if (kind != BATCH_WRITE) {
        return kind == BATCH_READ ? POOL_READ : POOL_CHECK;
    }
    return aside ? POOL_LOCKED_WRITE : POOL_WRITE;
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    const struct pg_pipeline *pipeline = CONTAINER_OF(handler, struct pg_pipeline, handler);
    return pool_has_room(pipeline->backend->pool, use_of(kind, aside));
}

static struct headroom headroom(const struct handler *handler)
{
    return pool_headroom(CONTAINER_OF(handler, struct pg_pipeline, handler)->backend->pool);
}

static void start(struct handler *handler, struct batch *batch)
{
    trip_start(CONTAINER_OF(handler, struct pg_pipeline, handler), batch,
               use_of(batch->kind, batch->aside));
}

static void on_heartbeat(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct postgres *postgres = argument;
    handler_verify_soon(&postgres->backend.pipelines[postgres->next_verified].handler);
    if (++postgres->next_verified == postgres->backend.pipeline_count) {
        postgres->next_verified = 0;
    }
}

static void announce(const struct pg_pipeline *pipeline)
{
    const struct schema *schema = &pipeline->source->schema;
    const char *name = pipeline->config->settings.name;
    if (schema->kind == SCHEMA_TABLE) {
        log_info("pipeline %s serves table %s%s", name, schema->source,
                 schema->writable ? "" : ", read-only");
    } else {
        log_info("pipeline %s serves a %s", name, schema->readable ? "query" : "command");
    }
    reach_log(schema, name);
}

static struct pg_pipeline *new_pipeline(struct postgres *postgres,
                                        const struct pipeline_config *config, struct source *source)
{
    struct pg_pipeline *pipeline = &postgres->backend.pipelines[postgres->backend.pipeline_count++];
    *pipeline = (struct pg_pipeline){
        .handler = {.has_room = has_room, .start = start},
        .backend = &postgres->backend,
        .config = config,
        .source = source,
    };
    return pipeline;
}

/* NULL, or what is wrong. */
static char *add_pipeline(struct postgres *postgres, PGconn *session,
                          const struct pipeline_config *config)
{
    struct catalog_error error;
    struct pg_pipeline *pipeline = new_pipeline(
        postgres, config, catalog_load(session, config, postgres->backend.config->pooler, &error));
    pipeline->handler.headroom = headroom;
    if (pipeline->source != NULL) {
        error.message = core_add_pipeline(engine_core(postgres->backend.engine), &config->settings,
                                          &pipeline->source->schema, &pipeline->handler);
        error.line = config->partition_by_line;
        if (error.message == NULL) {
            announce(pipeline);
            return NULL;
        }
    }
    char *message = config_message(postgres->backend.config, error.line, "pipeline %s: %s",
                                   config->settings.name, error.message);
    free(error.message);
    return message;
}

static void add_hidden_route(struct postgres *postgres, const struct pipeline_config *config,
                             struct source *source, void (*run)(struct trip *trip))
{
    struct pg_pipeline *pipeline = new_pipeline(postgres, config, source);
    pipeline->run = run;
    free(core_add_pipeline(engine_core(postgres->backend.engine), &config->settings,
                           &pipeline->source->schema, &pipeline->handler));
}

struct postgres *postgres_open(struct engine *engine, const struct config *config, char **error)
{
    char *reason = NULL;
    PGconn *session = session_open(config, &reason);
    if (session == NULL) {
        *error = memory_printf("cannot connect to the database: %s", reason);
        free(reason);
        return NULL;
    }
    struct postgres *postgres = memory_new(1, sizeof *postgres);
    postgres->backend = (struct backend){.engine = engine, .config = config};
    postgres->backend.pipelines =
        memory_new(config->pipeline_count + 2, sizeof *postgres->backend.pipelines);
    postgres->heartbeat = event_new(engine_events(engine), -1, EV_PERSIST, on_heartbeat, postgres);
    memory_require(postgres->heartbeat != NULL);
    *error = own_schema_check(session);
    for (size_t i = 0; i < config->pipeline_count && *error == NULL; i++) {
        if (config->pipelines[i].plugin.text == NULL) {
            *error = add_pipeline(postgres, session, &config->pipelines[i]);
        }
    }
    postgres->backend.pool = pool_new(engine, config, session);
    if (*error != NULL) {
        postgres_close(postgres);
        return NULL;
    }
    add_hidden_route(postgres, &sequences_config, sequences_source(), run_reserve);
    add_hidden_route(postgres, &imports_config, imports_source(), run_import_step);
    turn_assign_locks(&postgres->backend);
    event_add(postgres->heartbeat, &(struct timeval){.tv_sec = 1});
    return postgres;
}

struct pool_counters postgres_counters(const struct postgres *postgres)
{
    return pool_counters(postgres->backend.pool);
}

struct backend *postgres_backend(struct postgres *postgres)
{
    return &postgres->backend;
}

struct pg_pipeline *postgres_pipeline(struct postgres *postgres,
                                      const struct pipeline_config *config)
{
    for (size_t i = 0; i < postgres->backend.pipeline_count; i++) {
        if (postgres->backend.pipelines[i].config == config) {
            return &postgres->backend.pipelines[i];
        }
    }
    return NULL;
}

void postgres_close(struct postgres *postgres)
{
    event_free(postgres->heartbeat);
    pool_free(postgres->backend.pool);
    free(postgres->backend.ledger.problem.message);
    params_free(&postgres->backend.params);
    buffer_free(&postgres->backend.sql);
    for (size_t i = 0; i < postgres->backend.pipeline_count; i++) {
        source_release(postgres->backend.pipelines[i].source);
        buffer_free(&postgres->backend.pipelines[i].turn_locks);
    }
    free(postgres->backend.pipelines);
    free(postgres);
}
