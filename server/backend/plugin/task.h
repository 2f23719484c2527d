/* One batch as a plug-in sees it. A task has its own copy of everything, so that core can give up
 * on the batch while the plug-in still runs. */
#pragma once

#include "server/backend/plugin/library.h"
#include "server/core/batch/handler.h"

struct task;

/* Which of the plug-in's functions it is for. */
enum task_kind {
    TASK_RUN,
    TASK_CHECK,
};

[[nodiscard]] struct task *task_new(const struct library *library, enum task_kind kind,
                                    const struct batch *batch);
void task_free(struct task *task);

/* Calls the plug-in. On a worker thread. */
void task_run(struct task *task);

/* May be called while it runs. */
void task_cancel(struct task *task, uint32_t item);

/* After it has run: fills in the entries of `batch`, which borrow from the task. */
void task_report(const struct task *task, struct batch *batch);
