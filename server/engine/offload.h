/* Runs something rare that blocks, such as a name look-up, on a thread of its own. */
#pragma once

struct event_base;
struct offload;

/* `work` runs on the new thread, then `done` on the thread of `events`. The handle lives until
 * `done` begins. NULL, with neither run, if the process has no descriptor or thread to spare. */
[[nodiscard]] struct offload *offload_start(struct event_base *events, void (*work)(void *argument),
                                            void (*done)(void *argument), void *argument);

/* Blocks until the work has ended, then runs `done`. For shutdown. */
void offload_wait(struct offload *offload);
