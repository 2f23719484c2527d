/* One call of a plug-in, on a thread of its own. A task has its own copy of everything, so that its
 * items may go while the plug-in still runs. Engine thread only. */
#pragma once

#include "server/backend/plugin/library.h"
#include "server/core/call/item.h"

struct event_base;
struct task;

/* Which of the plug-in's functions it is for. */
enum task_kind {
    TASK_RUN,
    TASK_CHECK,
};

/* `done` follows from a later event. If no thread can be had, every item is UNAVAILABLE. */
[[nodiscard]] struct task *task_start(struct event_base *events, const struct library *library,
                                      enum task_kind kind, const struct item *const *items,
                                      uint32_t count, void (*done)(void *argument), void *argument);

/* Tells the plug-in that nobody waits for this item. */
void task_cancel(struct task *task, uint32_t item);

/* Blocks until the plug-in has returned, then runs `done`. For shutdown. */
void task_wait(struct task *task);

/* The rest are for once it is done. The first two borrow from the task. */
struct carpool_outcome task_outcome(const struct task *task, uint32_t item);
struct carpool_text task_fields(const struct task *task, uint32_t item); /* of an item that is OK */
void task_free(struct task *task);
