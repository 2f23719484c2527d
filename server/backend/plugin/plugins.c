#include "server/backend/plugin/plugins.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/backend/plugin/task.h"
#include "server/core/core.h"
#include "server/core/memory.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/ops/log.h"

enum {
    /* How soon a running plug-in learns that a caller has gone. */
    WATCH_INTERVAL_US = 10 * 1000,
    /* Heavy work yields to the engine and the doors. */
    WORKER_NICENESS = 10,
};

/* One plug-in pipeline. */
struct host {
    struct handler handler;
    struct engine *engine;
    const struct pipeline_config *config;
    struct library library;
    struct list workers;
    uint32_t worker_count;
};

/* A thread that runs one task. It keeps its slot until the plug-in returns. */
struct worker {
    struct list link;
    struct host *host;
    struct task *task;
    struct batch *batch; /* NULL once core has given up on it */
    struct offload *thread;
    struct event *watch;
};

struct plugins {
    struct host *hosts;
    size_t count;
};

static void refuse(struct batch *batch, enum carpool_status status, const char *message)
{
    batch->failure = (struct carpool_outcome){.status = status, .message = text_of(message)};
    batch_finish(batch, VERDICT_REFUSED);
}

static void work(void *argument)
{
    const struct worker *worker = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), WORKER_NICENESS);
    task_run(worker->task);
}

static void worker_free(struct worker *worker)
{
    list_remove(&worker->link);
    worker->host->worker_count--;
    event_free(worker->watch);
    task_free(worker->task);
    free(worker);
}

static void on_work_done(void *argument)
{
    struct worker *worker = argument;
    if (worker->batch != NULL) {
        engine_read_clock(worker->host->engine);
        task_report(worker->task, worker->batch);
        batch_finish(worker->batch, VERDICT_DONE);
    }
    worker_free(worker);
}

/* Once nobody waits for any of its items, the batch ends, whether or not the plug-in has. But a
 * job's batch is what holds its place among those running. */
static void on_watch(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct worker *worker = argument;
    struct batch *batch = worker->batch;
    const int64_t now_us = engine_read_clock(worker->host->engine);
    bool is_wanted = false;
    for (uint32_t i = 0; i < batch->count; i++) {
        if (call_is_over(batch->entries[i].item->call, now_us)) {
            task_cancel(worker->task, i);
        } else {
            is_wanted = true;
        }
    }
    if (!is_wanted && !worker->host->config->jobs.is_on) {
        event_del(worker->watch);
        worker->batch = NULL;
        refuse(batch, CARPOOL_TIMEOUT, "the plug-in did not answer in time");
    }
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)kind;
    (void)aside;
    const struct host *host = CONTAINER_OF(handler, struct host, handler);
    return host->worker_count < host->config->settings.max_concurrency;
}

static void start(struct handler *handler, struct batch *batch)
{
    struct host *host = CONTAINER_OF(handler, struct host, handler);
    struct event_base *events = engine_events(host->engine);
    struct worker *worker = memory_new(1, sizeof *worker);
    *worker = (struct worker){
        .host = host,
        .task = task_new(&host->library, batch),
        .batch = batch,
        .watch = event_new(events, -1, EV_PERSIST, on_watch, worker),
    };
    memory_require(worker->watch != NULL &&
                   event_add(worker->watch, &(struct timeval){.tv_usec = WATCH_INTERVAL_US}) == 0);
    list_append(&host->workers, &worker->link);
    host->worker_count++;
    batch->sent_us = engine_now_us(host->engine);
    worker->thread = offload_start(events, work, on_work_done, worker);
    if (worker->thread == NULL) {
        worker_free(worker);
        refuse(batch, CARPOOL_UNAVAILABLE, "no file descriptor or thread is left");
    }
}

/* NULL, or what is wrong. */
static char *open_host(struct host *host, const struct config *config)
{
    const struct pipeline_config *pipeline = host->config;
    host->handler = (struct handler){.has_room = has_room, .start = start};
    list_init(&host->workers);
    char *reason = library_open(&host->library, pipeline->plugin.text, config->path);
    if (reason == NULL) {
        reason = core_add_pipeline(engine_core(host->engine), &pipeline->settings,
                                   &host->library.schema, &host->handler);
    }
    if (reason == NULL) {
        log_info("pipeline %s serves plug-in %s", pipeline->settings.name, pipeline->plugin.text);
        return NULL;
    }
    char *message = config_message(config, pipeline->plugin.line, "pipeline %s: %s",
                                   pipeline->settings.name, reason);
    free(reason);
    return message;
}

struct plugins *plugins_open(struct engine *engine, const struct config *config, char **error)
{
    struct plugins *plugins = memory_new(1, sizeof *plugins);
    plugins->hosts = memory_new(config->pipeline_count, sizeof *plugins->hosts);
    *error = NULL;
    for (size_t i = 0; i < config->pipeline_count && *error == NULL; i++) {
        if (config->pipelines[i].plugin.text != NULL) {
            struct host *host = &plugins->hosts[plugins->count++];
            host->engine = engine;
            host->config = &config->pipelines[i];
            *error = open_host(host, config);
        }
    }
    if (*error != NULL) {
        plugins_close(plugins);
        return NULL;
    }
    return plugins;
}

static struct host *host_of(const struct plugins *plugins, const struct pipeline_config *config)
{
    struct host *host = plugins->hosts;
    while (host->config != config) {
        host++;
    }
    return host;
}

struct handler *plugins_handler(const struct plugins *plugins, const struct pipeline_config *config)
{
    return &host_of(plugins, config)->handler;
}

const struct schema *plugins_schema(const struct plugins *plugins,
                                    const struct pipeline_config *config)
{
    return &host_of(plugins, config)->library.schema;
}

void plugins_close(struct plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++) {
        LIST_EACH (link, &plugins->hosts[i].workers) {
            offload_wait(CONTAINER_OF(link, struct worker, link)->thread);
        }
        library_close(&plugins->hosts[i].library);
    }
    free(plugins->hosts);
    free(plugins);
}
