#include "server/backend/plugin/plugins.h"

#include <event2/event.h>
#include <stdlib.h>

#include "server/backend/plugin/task.h"
#include "server/base/memory.h"
#include "server/core/batch/handler.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

enum {
    /* How soon a running plug-in learns that a caller has gone. */
    WATCH_INTERVAL_US = 10 * 1000,
};

/* One plug-in pipeline. */
struct plugin {
    struct handler handler;
    struct engine *engine;
    const struct pipeline_config *config;
    struct library library;
    struct list batches;
    uint32_t batch_count;
};

/* It keeps its slot until the plug-in returns. */
struct plugin_batch {
    struct list link;
    struct plugin *plugin;
    struct task *task;
    struct batch *batch; /* NULL once core has given up on it */
    struct event *watch;
};

struct plugins {
    struct plugin *all;
    size_t count;
};

static void fill_entries(struct batch *batch, const struct task *task)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct carpool_outcome outcome = task_outcome(task, i);
        struct entry *entry = &batch->entries[i];
        entry->status = outcome.status;
        entry->message = outcome.message.size > 0 ? outcome.message.data : NULL;
        if (outcome.status == CARPOOL_OK) {
            const struct carpool_text fields = task_fields(task, i);
            const size_t start = batch_begin_row(batch, entry);
            buffer_append(&batch->rows, fields.data, fields.size);
            (void)batch_end_row(batch, entry, start); /* the task has kept to the limit */
        }
    }
}

static void on_task_done(void *argument)
{
    struct plugin_batch *running = argument;
    if (running->batch != NULL) {
        engine_read_clock(running->plugin->engine);
        fill_entries(running->batch, running->task);
        batch_finish(running->batch, VERDICT_DONE);
    }
    list_remove(&running->link);
    running->plugin->batch_count--;
    event_free(running->watch);
    task_free(running->task);
    free(running);
}

/* True if any entry is still wanted. With a cache, several callers may share one. */
static bool cancel_unwanted(const struct plugin_batch *running)
{
    struct batch *batch = running->batch;
    bool *is_wanted = memory_new(batch->count, sizeof *is_wanted);
    bool any_is_wanted = false;
    batch_find_wanted(batch, is_wanted);
    for (uint32_t i = 0; i < batch->count; i++) {
        any_is_wanted |= is_wanted[i];
        if (!is_wanted[i]) {
            task_cancel(running->task, i);
        }
    }
    free(is_wanted);
    return any_is_wanted;
}

/* Once nobody waits for any of its items, the batch ends, whether or not the plug-in has. */
static void on_watch(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct plugin_batch *running = argument;
    struct batch *batch = running->batch;
    engine_read_clock(running->plugin->engine);
    if (!cancel_unwanted(running)) {
        event_del(running->watch);
        running->batch = NULL;
        batch->failure = outcome_of(CARPOOL_TIMEOUT, "the plug-in did not answer in time");
        batch_finish(batch, VERDICT_REFUSED);
    }
}

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)kind;
    (void)aside;
    const struct plugin *plugin = CONTAINER_OF(handler, struct plugin, handler);
    return plugin->batch_count < plugin->config->settings.max_concurrency;
}

static void start(struct handler *handler, struct batch *batch)
{
    struct plugin *plugin = CONTAINER_OF(handler, struct plugin, handler);
    struct event_base *events = engine_events(plugin->engine);
    struct plugin_batch *running = memory_new(1, sizeof *running);
    *running = (struct plugin_batch){
        .plugin = plugin,
        .batch = batch,
        .watch = event_new(events, -1, EV_PERSIST, on_watch, running),
    };
    memory_require(running->watch != NULL &&
                   event_add(running->watch, &(struct timeval){.tv_usec = WATCH_INTERVAL_US}) == 0);
    list_append(&plugin->batches, &running->link);
    plugin->batch_count++;
    batch->sent_us = engine_now_us(plugin->engine);
    const struct item **items = memory_new(batch->count, sizeof(struct item *));
    for (uint32_t i = 0; i < batch->count; i++) {
        items[i] = batch->entries[i].item;
    }
    running->task =
        task_start(events, &plugin->library, TASK_RUN, items, batch->count, on_task_done, running);
    free(items);
}

/* NULL, or what is wrong. */
static char *open_plugin(struct plugin *plugin, const struct config *config)
{
    const struct pipeline_config *pipeline = plugin->config;
    char *reason = library_open(&plugin->library, pipeline->plugin.text, config->path);
    if (reason == NULL) {
        reason = core_add_pipeline(engine_core(plugin->engine), &pipeline->settings,
                                   &plugin->library.schema, &plugin->handler);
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
            plugin->handler = (struct handler){.has_room = has_room, .start = start};
            plugin->engine = engine;
            list_init(&plugin->batches);
            *error = open_plugin(plugin, config);
        }
    }
    if (*error != NULL) {
        plugins_close(plugins);
        return NULL;
    }
    return plugins;
}

const struct library *plugins_library(const struct plugins *plugins,
                                      const struct pipeline_config *config)
{
    struct plugin *plugin = plugins->all;
    while (plugin->config != config) {
        plugin++;
    }
    return &plugin->library;
}

void plugins_close(struct plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++) {
        LIST_EACH (link, &plugins->all[i].batches) {
            task_wait(CONTAINER_OF(link, struct plugin_batch, link)->task);
        }
        library_close(&plugins->all[i].library);
    }
    free(plugins->all);
    free(plugins);
}
