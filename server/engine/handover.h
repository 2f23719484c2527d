/* Carries calls between one door thread and the engine, in bulk: one lock and at most one wake-up
 * for all that a turn of either side produced. Calls reach core in the order submitted. */
#pragma once

#include "server/engine/engine.h"

struct handover;

enum handover_stage {
    HANDOVER_SERVING,
    HANDOVER_STOPPING, /* take no new connections, send what is answered, then handover_finish */
    HANDOVER_HALTED, /* the engine has ended, and every call is answered: do not wait for callers */
};

/* Before engine_run. The engine keeps turning until handover_finish, or its grace runs out. `wake`
 * runs on the engine thread, and must not block: the stage has changed, or there are answers. */
[[nodiscard]] struct handover *handover_open(struct engine *engine, enum door_kind door,
                                             void (*wake)(void *context), void *context);

/* After engine_run has returned and the door's thread is joined. */
void handover_close(struct handover *handover);

/* The rest is for the door's thread. */

enum handover_stage handover_stage(const struct handover *handover);

/* Nothing leaves before handover_flush. Once the engine has halted, that answers it UNAVAILABLE. */
void handover_submit(struct handover *handover, struct call *call);

/* For a call submitted and not yet collected; it still comes back. Repeats are harmless. */
void handover_cancel(struct handover *handover, struct call *call);

void handover_flush(struct handover *handover);

/* The next answered call, now the door's again, or NULL. Call it until NULL after each wake. */
[[nodiscard]] struct call *handover_collect(struct handover *handover);

/* Runs `visit` on the engine thread and waits for it, about one turn. For a look at what the
 * engine owns, such as its counters. False, without running it, if the engine has stopped. */
bool handover_visit(struct handover *handover, void (*visit)(void *argument), void *argument);

/* The door has sent its last answer and will submit nothing more. */
void handover_finish(struct handover *handover);
