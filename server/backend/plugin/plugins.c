#include "server/backend/plugin/plugins.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/backend/plugin/task.h"
#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/log/log.h"

enum {
    /* How soon a running plug-in learns that a caller has gone. */
    WATCH_INTERVAL_US = 10 * 1000,
    /* Heavy work yields to the engine and the doors. */
    WORKER_NICENESS = 10,
    CHECK_TIMEOUT_US = 30 * 1000 * 1000,
};

/* The handler that calls one of a plug-in's functions. */
struct host {
    struct handler handler;
    struct engine *engine;
    const struct library *library;
    enum task_kind kind;
    const struct pipeline_settings *settings;
    bool runs_jobs;
    struct list workers;
    uint32_t worker_count;
};

/* One plug-in pipeline. */
struct plugin {
    const struct pipeline_config *config;
    struct library library;
    struct host runner;
    struct host checker;
    struct pipeline_settings check_settings; /* with no name unless the checker is used */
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
    struct plugin *all;
    size_t count;
};

static void refuse(struct batch *batch, enum carpool_status status, const char *message)
{
    batch->failure = outcome_of(status, message);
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

/* True if any entry is still wanted. With a cache, several callers may share one. */
static bool cancel_unwanted(const struct worker *worker)
{
    struct batch *batch = worker->batch;
    bool *is_wanted = memory_new(batch->count, sizeof *is_wanted);
    bool any_is_wanted = false;
    batch_find_wanted(batch, is_wanted);
    for (uint32_t i = 0; i < batch->count; i++) {
        any_is_wanted |= is_wanted[i];
        if (!is_wanted[i]) {
            task_cancel(worker->task, i);
        }
    }
    free(is_wanted);
    return any_is_wanted;
}

/* Once nobody waits for any of its items, the batch ends, whether or not the plug-in has. But a
 * job's batch is what holds its place among those running. */
static void on_watch(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct worker *worker = argument;
    struct batch *batch = worker->batch;
    engine_read_clock(worker->host->engine);
    if (!cancel_unwanted(worker) && !worker->host->runs_jobs) {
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
    return host->worker_count < host->settings->max_concurrency;
}

static void start(struct handler *handler, struct batch *batch)
{
    struct host *host = CONTAINER_OF(handler, struct host, handler);
    struct event_base *events = engine_events(host->engine);
    struct worker *worker = memory_new(1, sizeof *worker);
    *worker = (struct worker){
        .host = host,
        .task = task_new(host->library, host->kind, batch),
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

static void init_hosts(struct plugin *plugin, struct engine *engine)
{
    plugin->runner = (struct host){
        .handler = {.has_room = has_room, .start = start},
        .engine = engine,
        .library = &plugin->library,
        .kind = TASK_RUN,
        .settings = &plugin->config->settings,
        .runs_jobs = plugin->config->jobs.is_on,
    };
    plugin->checker = plugin->runner;
    plugin->checker.kind = TASK_CHECK;
    plugin->checker.settings = &plugin->check_settings;
    plugin->checker.runs_jobs = false;
    list_init(&plugin->runner.workers);
    list_init(&plugin->checker.workers);
}

/* NULL, or what is wrong. */
static char *add_pipeline(struct host *host)
{
    return core_add_pipeline(engine_core(host->engine), host->settings, &host->library->schema,
                             &host->handler);
}

/* With one batch of checks at a time, submits keep their order. */
static char *add_checker(struct plugin *plugin)
{
    plugin->check_settings = (struct pipeline_settings){
        .name = memory_printf(CORE_HIDDEN_PREFIX "%s.check", plugin->config->settings.name),
        .is_hidden = true,
        .batch_size = 1024,
        .max_concurrency = 1,
        .capacity = 65536,
        .timeout_us = CHECK_TIMEOUT_US,
    };
    return add_pipeline(&plugin->checker);
}

/* NULL, or what is wrong. */
static char *open_plugin(struct plugin *plugin, const struct config *config)
{
    const struct pipeline_config *pipeline = plugin->config;
    char *reason = library_open(&plugin->library, pipeline->plugin.text, config->path);
    if (reason == NULL) {
        reason = add_pipeline(&plugin->runner);
    }
    if (reason == NULL && pipeline->jobs.is_on && plugin->library.plugin->check != NULL) {
        reason = add_checker(plugin);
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
    plugins->all = memory_new(config->pipeline_count, sizeof *plugins->all);
    *error = NULL;
    for (size_t i = 0; i < config->pipeline_count && *error == NULL; i++) {
        if (config->pipelines[i].plugin.text != NULL) {
            struct plugin *plugin = &plugins->all[plugins->count++];
            plugin->config = &config->pipelines[i];
            init_hosts(plugin, engine);
            *error = open_plugin(plugin, config);
        }
    }
    if (*error != NULL) {
        plugins_close(plugins);
        return NULL;
    }
    return plugins;
}

static struct plugin *plugin_of(const struct plugins *plugins, const struct pipeline_config *config)
{
    struct plugin *plugin = plugins->all;
    while (plugin->config != config) {
        plugin++;
    }
    return plugin;
}

struct handler *plugins_handler(const struct plugins *plugins, const struct pipeline_config *config)
{
    return &plugin_of(plugins, config)->runner.handler;
}

const struct schema *plugins_schema(const struct plugins *plugins,
                                    const struct pipeline_config *config)
{
    return &plugin_of(plugins, config)->library.schema;
}

const char *plugins_checker(const struct plugins *plugins, const struct pipeline_config *config)
{
    return plugin_of(plugins, config)->check_settings.name;
}

static void wait_for_workers(struct host *host)
{
    LIST_EACH (link, &host->workers) {
        offload_wait(CONTAINER_OF(link, struct worker, link)->thread);
    }
}

void plugins_close(struct plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++) {
        wait_for_workers(&plugins->all[i].runner);
        wait_for_workers(&plugins->all[i].checker);
        library_close(&plugins->all[i].library);
        free(plugins->all[i].check_settings.name);
    }
    free(plugins->all);
    free(plugins);
}
