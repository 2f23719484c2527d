#include "server/jobs/jobs.h"

#include <event2/event.h>
#include <sodium.h>
#include <stdlib.h>

#include "server/backend/plugin/plugins.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/jobs/line.h"
#include "server/log/log.h"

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

struct carpool_outcome jobs_outcome_of(const struct call *call)
{
    if (call->outcome.status != CARPOOL_OK) {
        return call->outcome;
    }
    const struct item *item = &call->items[0];
    return item->details != NULL ? *item->details
                                 : (struct carpool_outcome){.status = item->status};
}

static void stop(struct door *door)
{
    struct jobs *jobs = CONTAINER_OF(door, struct jobs, door);
    jobs->is_stopping = true;
    for (size_t i = 0; i < jobs->line_count; i++) {
        runner_stop(&jobs->lines[i]);
        desk_wake_all(&jobs->lines[i]);
    }
}

static bool is_done(struct door *door)
{
    const struct jobs *jobs = CONTAINER_OF(door, struct jobs, door);
    bool all_done = true;
    for (size_t i = 0; i < jobs->line_count; i++) {
        all_done &= runner_is_done(&jobs->lines[i]);
    }
    return all_done;
}

/* PostgreSQL reads 32 hexadecimal digits as a uuid. */
static void choose_name(struct jobs *jobs)
{
    unsigned char bytes[16];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(jobs->name, sizeof jobs->name, bytes, sizeof bytes);
}

static void add_line(struct jobs *jobs, const struct pipeline_config *config,
                     struct postgres *postgres, const struct plugins *plugins)
{
    const bool is_plugin = config->plugin.text != NULL;
    struct line *line = &jobs->lines[jobs->line_count++];
    line->jobs = jobs;
    line->config = config;
    line->store =
        job_store_open(postgres, config, is_plugin ? plugins_schema(plugins, config) : NULL);
    line->checker = is_plugin ? plugins_checker(plugins, config) : NULL;
    desk_open(line);
    runner_open(line);
    struct handler *handler =
        is_plugin ? plugins_handler(plugins, config) : job_store_handler(line->store);
    handler->desk = &line->desk;
    if (!is_plugin && config->jobs.max_running > jobs->free_seats) {
        log_info("pipeline %s: this replica runs at most %u SQL jobs at once, which is half of "
                 "max_connections",
                 config->settings.name, jobs->free_seats);
    }
}

static size_t count_lines(const struct config *config)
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
    const size_t line_count = count_lines(config);
    *error = line_count > 0 ? job_store_set_up(config) : NULL;
    if (line_count == 0 || *error != NULL) {
        return NULL;
    }
    struct jobs *jobs = memory_new(1, sizeof *jobs);
    jobs->door = (struct door){.stop = stop, .is_done = is_done};
    jobs->engine = engine;
    jobs->lines = memory_new(line_count, sizeof *jobs->lines);
    jobs->free_seats = config->max_connections / 2;
    list_init(&jobs->waiting_runs);
    choose_name(jobs);
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (config->pipelines[i].jobs.is_on) {
            add_line(jobs, &config->pipelines[i], postgres, plugins);
        }
    }
    engine_add_door(engine, &jobs->door);
    return jobs;
}

void jobs_close(struct jobs *jobs)
{
    if (jobs == NULL) {
        return;
    }
    engine_remove_door(&jobs->door);
    for (size_t i = 0; i < jobs->line_count; i++) {
        runner_close(&jobs->lines[i]);
        job_store_close(jobs->lines[i].store);
    }
    free(jobs->lines);
    free(jobs);
}
