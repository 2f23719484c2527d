#include "server/backend/pg/postgres.h"

#include <event2/event.h>
#include <stdlib.h>

#include "server/backend/pg/catalog/catalog.h"
#include "server/backend/pg/connection/session.h"
#include "server/backend/pg/own_sql/run_own_sql.h"
#include "server/backend/pg/table/runners.h"
#include "server/backend/pg/trip/turn.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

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
    return pool_has_room(pipeline->postgres->pool, use_of(kind, aside));
}

static struct headroom headroom(const struct handler *handler)
{
    return pool_headroom(CONTAINER_OF(handler, struct pg_pipeline, handler)->postgres->pool);
}

static void run_batch(struct trip *trip)
{
    if (trip->batch->kind == BATCH_VERIFY) {
        run_verify(trip);
    } else if (trip->batch->kind == BATCH_IDENTIFY) {
        run_identify(trip);
    } else if (trip->source->schema.kind != SCHEMA_TABLE) {
        run_own_sql(trip);
    } else if (trip->batch->kind == BATCH_READ) {
        run_read(trip);
    } else if (trip->source->schema.stepwise_reason != NULL) {
        run_stepwise(trip);
    } else {
        run_write(trip);
    }
}

static void start(struct handler *handler, struct batch *batch)
{
    trip_start(CONTAINER_OF(handler, struct pg_pipeline, handler), batch,
               (struct trip_plan){use_of(batch->kind, batch->aside), run_batch, batch_finish});
}

static void send_ping(struct script *script)
{
    script_send(script, (struct statement){.sql = "SELECT 1"});
    script_end_round(script);
}

/* Each second one pipeline is verified, so that even an idle server notices a changed table or a
 * hung database. */
static void on_heartbeat([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                         void *argument)
{
    struct postgres *postgres = argument;
    const int64_t now_us = engine_read_clock(postgres->engine);
    if (postgres->pipeline_count > 0) {
        const size_t next = postgres->next_verified++ % postgres->pipeline_count;
        handler_verify_soon(&postgres->pipelines[next].handler);
    } else if (!script_is_running(&postgres->ping)) {
        script_start(&postgres->ping, now_us + SERVICE_TIMEOUT_US);
    }
    ledger_prune(&postgres->ledger);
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

/* NULL, or what is wrong. */
static char *add_pipeline(struct postgres *postgres, PGconn *session,
                          const struct pipeline_config *config)
{
    struct catalog_error error;
    struct pg_pipeline *pipeline = &postgres->pipelines[postgres->pipeline_count++];
    *pipeline = (struct pg_pipeline){
        .handler = {.has_room = has_room, .start = start, .headroom = headroom},
        .postgres = postgres,
        .config = config,
        .source = catalog_load(session, config, postgres->config->pooler, &error),
    };
    if (pipeline->source != NULL) {
        error.message = core_add_pipeline(engine_core(postgres->engine), &config->settings,
                                          &pipeline->source->schema, &pipeline->handler);
        error.line = config->partition_by_line;
        if (error.message == NULL) {
            announce(pipeline);
            return NULL;
        }
    }
    char *message = config_message(postgres->config, error.line, "pipeline %s: %s",
                                   config->settings.name, error.message);
    free(error.message);
    return message;
}

struct postgres *postgres_open(struct engine *engine, const struct config *config, char **error)
{
    PGconn *session = session_open_at_start(config, error);
    if (session == NULL) {
        return NULL;
    }
    struct postgres *postgres = memory_new(1, sizeof *postgres);
    *postgres = (struct postgres){.engine = engine, .config = config};
    postgres->pipelines = memory_new(config->pipeline_count, sizeof *postgres->pipelines);
    postgres->heartbeat = event_new(engine_events(engine), -1, EV_PERSIST, on_heartbeat, postgres);
    memory_require(postgres->heartbeat != NULL);
    *error = own_schema_check(session);
    for (size_t i = 0; i < config->pipeline_count && *error == NULL; i++) {
        if (config->pipelines[i].plugin.text == NULL) {
            *error = add_pipeline(postgres, session, &config->pipelines[i]);
        }
    }
    postgres->pool = pool_new(engine, config, session);
    postgres->ping = (struct script){.pool = postgres->pool,
                                     .use = POOL_CHECK,
                                     .timeout_us = SERVICE_TIMEOUT_US,
                                     .send = send_ping};
    ledger_open(&postgres->ledger, postgres->pool, config);
    if (*error != NULL) {
        postgres_close(postgres);
        return NULL;
    }
    turn_assign_locks(postgres);
    event_add(postgres->heartbeat, &(struct timeval){.tv_sec = 1});
    return postgres;
}

struct pool_counters postgres_counters(const struct postgres *postgres)
{
    return pool_counters(postgres->pool);
}

struct pg_pipeline *postgres_pipeline(struct postgres *postgres,
                                      const struct pipeline_config *config)
{
    for (size_t i = 0; i < postgres->pipeline_count; i++) {
        if (postgres->pipelines[i].config == config) {
            return &postgres->pipelines[i];
        }
    }
    return NULL;
}

void postgres_close(struct postgres *postgres)
{
    event_free(postgres->heartbeat);
    script_cancel(&postgres->ping);
    ledger_close(&postgres->ledger);
    pool_free(postgres->pool);
    params_free(&postgres->params);
    buffer_free(&postgres->sql);
    for (size_t i = 0; i < postgres->pipeline_count; i++) {
        source_release(postgres->pipelines[i].source);
        buffer_free(&postgres->pipelines[i].turn_locks);
    }
    free(postgres->pipelines);
    free(postgres);
}
