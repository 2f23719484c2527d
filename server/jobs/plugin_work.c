/* A job of a plug-in's: a task of one item. */
#include "server/base/memory.h"
#include "server/jobs/run.h"

static void on_task_done(void *argument)
{
    struct run *run = argument;
    const struct carpool_outcome outcome = task_outcome(run->task, 0);
    struct buffer rows = {0};
    if (outcome.status == CARPOOL_OK) {
        wire_put_text(&rows, task_fields(run->task, 0));
    }
    memory_require(!rows.failed);
    run_end_work(run, outcome, buffer_text(&rows));
    buffer_free(&rows);
    task_free(run->task);
    run->task = NULL;
}

void plugin_work_start(struct run *run)
{
    const struct job_queue *queue = run->queue;
    if (run_begin_work(run, &queue->inputs->schema)) {
        const struct item *item = run->call->items;
        run->task = task_start(engine_events(queue->jobs->engine), queue->plugin, TASK_RUN, &item,
                               1, on_task_done, run);
    }
}
