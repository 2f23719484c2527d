#include "server/jobs/jobs.h"

#include <event2/event.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "server/backend/pg/connection/session.h"
#include "server/backend/pg/postgres.h"
#include "server/backend/plugin/plugins.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/jobs/queue.h"
#include "server/log/log.h"

enum {
    SECOND_US = 1000 * 1000,
};

extern const char job_functions[]; /* jobs.sql */

struct event *jobs_new_timer(struct jobs *jobs, void (*callback)(int, short, void *),
                             void *argument)
{
    struct event *timer = evtimer_new(engine_events(jobs->engine), callback, argument);
    memory_require(timer != NULL);
    return timer;
}

void jobs_set_timer(struct jobs *jobs, struct event *timer, int64_t due_us)
{
    const int64_t wait_us = due_us - engine_now_us(jobs->engine);
    if (wait_us <= 0) {
        event_active(timer, 0, 0); /* with EV_TIMEOUT, setting it again would undo this */
    } else {
        const struct timeval wait = clock_timeval(wait_us);
        memory_require(evtimer_add(timer, &wait) == 0);
    }
}

static void stop(struct call_service *service)
{
    struct job_queue *queue = CONTAINER_OF(service, struct job_queue, service);
    queue->jobs->is_stopping = true;
    runner_stop(queue);
    calls_wake_all_watches(queue);
}

static bool is_done(const struct call_service *service)
{
    return runner_is_done(CONTAINER_OF(service, const struct job_queue, service));
}

/* PostgreSQL reads 32 hexadecimal digits as a uuid. */
static void choose_name(struct jobs *jobs)
{
    unsigned char bytes[16];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(jobs->name, sizeof jobs->name, bytes, sizeof bytes);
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

static void add_queue(struct jobs *jobs, const struct pipeline_config *config,
                      struct postgres *postgres, const struct plugins *plugins)
{
    struct job_queue *queue = &jobs->queues[jobs->queue_count++];
    queue->service = (struct call_service){.take = calls_take, .stop = stop, .is_done = is_done};
    queue->jobs = jobs;
    queue->config = config;
    queue->rules = spell_rules(config);
    queue->counters = core_set_jobs(engine_core(jobs->engine), config->settings.name,
                                    &queue->service, config->jobs.capacity);
    queue->sql = postgres_pipeline(postgres, config);
    if (queue->sql != NULL) {
        queue->first_source = source_retain(queue->sql->source);
        queue->inputs = inputs_new(&queue->first_source->schema, queue->first_source->columns);
    } else {
        queue->plugin = plugins_library(plugins, config);
        queue->inputs = inputs_new(&queue->plugin->schema, NULL);
    }
    calls_open(queue);
    runner_open(queue);
    if (queue->sql != NULL && config->jobs.max_running > jobs->free_connections) {
        log_info("pipeline %s: this replica runs at most %" PRId64
                 " SQL jobs at once, which is half of max_connections",
                 config->settings.name, jobs->free_connections);
    }
}

static const char *const functions[] = {ledger_functions, job_functions, NULL};

/* NULL, or what is wrong. */
static char *set_up_schema(const struct config *config)
{
    char *error = NULL;
    PGconn *session = session_open_at_start(config, &error);
    if (session != NULL) {
        error = own_schema_migrate(session, functions).message;
        PQfinish(session);
    }
    return error;
}

static size_t count_queues(const struct config *config)
{
    size_t count = 0;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        count += config->pipelines[i].jobs.is_on;
    }
    return count;
}

struct jobs *jobs_open(struct engine *engine, const struct config *config,
                       struct postgres *postgres, const struct plugins *plugins, char **error)
{
    const size_t queue_count = count_queues(config);
    *error = queue_count > 0 ? set_up_schema(config) : NULL;
    if (queue_count == 0 || *error != NULL) {
        return NULL;
    }
    postgres->ledger.functions = functions; /* it makes the schema again if that is dropped */
    struct jobs *jobs = memory_new(1, sizeof *jobs);
    jobs->engine = engine;
    jobs->pool = postgres->pool;
    jobs->queues = memory_new(queue_count, sizeof *jobs->queues);
    jobs->free_connections = config->max_connections / 2;
    choose_name(jobs);
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (config->pipelines[i].jobs.is_on) {
            add_queue(jobs, &config->pipelines[i], postgres, plugins);
        }
    }
    return jobs;
}

void jobs_close(struct jobs *jobs)
{
    if (jobs == NULL) {
        return;
    }
    for (size_t i = 0; i < jobs->queue_count; i++) {
        struct job_queue *queue = &jobs->queues[i];
        calls_close(queue);
        runner_close(queue);
        source_release(queue->inputs);
        source_release(queue->first_source);
        free(queue->rules);
    }
    free(jobs->queues);
    free(jobs);
}
