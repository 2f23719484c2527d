/* Carries calls between one door thread and the engine, in bulk: one lock and at most one wake-up
 * for all that a turn of either side produced. Calls reach core in the order submitted. */
#pragma once

#include "server/engine/engine.h"

struct handover;

struct handover_hooks {
    /* Both run on the engine thread, and must not block. */
    void (*wake)(void *context); /* there are answers to collect; once until the next collect */
    void (*stop)(void *context); /* shutdown has begun: tell the door's thread */
    void *context;
};

/* Before engine_run. The engine keeps turning until handover_finish, or its grace runs out. */
[[nodiscard]] struct handover *handover_open(struct engine *engine, enum door_kind door,
                                             struct handover_hooks hooks);

/* After engine_run has returned and the door's thread is joined. */
void handover_close(struct handover *handover);

/* The rest is for the door's thread. */

/* Nothing leaves before handover_flush. */
void handover_submit(struct handover *handover, struct call *call);

/* For a call submitted and not yet collected; it still comes back. Repeats are harmless. */
void handover_cancel(struct handover *handover, struct call *call);

void handover_flush(struct handover *handover);

/* The next answered call, now the door's again, or NULL. Call it until NULL after each wake. */
[[nodiscard]] struct call *handover_collect(struct handover *handover);

/* Runs `visit` on the engine thread and waits for it, about one turn. For a look at what the
 * engine owns, such as its counters. False, without running it, if the engine has stopped. */
bool handover_visit(struct handover *handover, void (*visit)(void *argument), void *argument);

/* After `stop`: the door has sent its last answer and will submit nothing more. */
void handover_finish(struct handover *handover);

/* Once engine_run has returned, every call submitted before is answered and can be collected; one
 * submitted after is answered UNAVAILABLE at once, so a door can always wind down by itself. */
