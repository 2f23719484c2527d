/* The first step of every call: who sent it, whether they may, and where it goes. */
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"
#include "server/core/call/observer.h"
#include "server/core/state.h"

enum {
    LONGEST_PRODUCER_BYTES = 200,
};

static void describe_one(struct pipeline *pipeline, struct call *call)
{
    describe_answer(call, &pipeline, 1);
}

static void submit_items(struct pipeline *pipeline, struct call *call)
{
    if (pipeline->jobs != NULL) {
        call_refuse(call, CARPOOL_INVALID, "pipeline %s runs jobs; submit one and look at it later",
                    pipeline->settings->name);
    } else {
        admission_submit(pipeline, call);
    }
}

static void submit_to_jobs(struct pipeline *pipeline, struct call *call)
{
    if (pipeline->jobs == NULL) {
        call_refuse(call, CARPOOL_INVALID, "pipeline %s has no `jobs:`", pipeline->settings->name);
    } else {
        pipeline->jobs->take(pipeline->jobs, call);
    }
}

static const struct {
    enum right right;
    void (*submit)(struct pipeline *pipeline, struct call *call);
} kinds[CARPOOL_KIND_COUNT] = {
    [CARPOOL_QUERY] = {RIGHT_READ, submit_items},
    [CARPOOL_UPDATE] = {RIGHT_WRITE, submit_items},
    [CARPOOL_DESCRIBE] = {RIGHT_EITHER, describe_one},
    [CARPOOL_SET_MAX_DELAY] = {RIGHT_WRITE, delay_answer},
    [CARPOOL_EVICT] = {RIGHT_WRITE, cache_answer_evict},
    [CARPOOL_SUBMIT_JOB] = {RIGHT_WRITE, submit_to_jobs},
    [CARPOOL_LOOK_AT_JOB] = {RIGHT_EITHER, submit_to_jobs},
    [CARPOOL_WATCH_JOB] = {RIGHT_EITHER, submit_to_jobs},
    [CARPOOL_CANCEL_JOB] = {RIGHT_WRITE, submit_to_jobs},
};

static void deny(struct call *call, enum right right)
{
    static const char *const verbs[] = {
        [RIGHT_READ] = "read", [RIGHT_WRITE] = "write", [RIGHT_EITHER] = "use"};
    const struct carpool_text name = convert_printable(call->request.pipeline);
    call->outcome.sqlstate = text_of(SQLSTATE_NO_RIGHT);
    call_refuse(call, CARPOOL_DENIED, "%s may not %s %.*s", call->identity->name, verbs[right],
                TEXT_ARGS(name.size > 0 ? name : text_of("any pipeline")));
}

static bool asks_for_rows(const struct call *call)
{
    struct carpool_text rest = call->request.items;
    struct request_item item;
    while (request_next_item(&rest, &item)) {
        if (item.return_row) {
            return true;
        }
    }
    return false;
}

/* Rights come before the look-up, so that a refusal does not tell which pipelines exist. Nor does
 * it name the right to one who has neither: over HTTP the kind of call depends on the pipeline. */
static void route_to_pipeline(struct core *core, struct call *call)
{
    const struct carpool_text name = call->request.pipeline;
    const enum right right = kinds[call->request.kind].right;
    if (!identity_may(call->identity, right, name)) {
        deny(call, identity_may(call->identity, RIGHT_EITHER, name) ? right : RIGHT_EITHER);
        return;
    }
    if (call->request.kind == CARPOOL_UPDATE && !identity_may(call->identity, RIGHT_READ, name) &&
        asks_for_rows(call)) {
        deny(call, RIGHT_READ);
        return;
    }
    if (core->last_routed == NULL || !text_equal(core->last_routed->name, name)) {
        core->last_routed = core_find_pipeline(core, name);
    }
    struct pipeline *pipeline = core->last_routed;
    if (pipeline == NULL) {
        call_refuse(call, CARPOOL_NOT_FOUND, "no pipeline is named \"%.*s\"",
                    TEXT_ARGS(convert_printable(name)));
        return;
    }
    kinds[call->request.kind].submit(pipeline, call);
}

static void describe_all(struct core *core, struct call *call)
{
    struct pipeline **visible =
        memory_new(core->scheduler.pipeline_count, sizeof(struct pipeline *));
    size_t count = 0;
    for (size_t i = 0; i < core->scheduler.pipeline_count; i++) {
        if (core_shows(core, call->identity, i)) {
            visible[count++] = core->scheduler.pipelines[i];
        }
    }
    describe_answer(call, visible, count);
    free(visible);
}

/* For a call about a producer, which belongs to no pipeline of the user's. */
static void route_to_ledger(struct core *core, struct call *call, const char *usage)
{
    if (call->identity->write.count == 0) {
        deny(call, RIGHT_WRITE);
    } else if (core->ledger == NULL || call->request.producer.size == 0 || call->item_count != 1) {
        call_refuse(call, CARPOOL_INVALID, "%s", usage);
    } else {
        core->ledger->take(core->ledger, call);
    }
}

static void route(struct core *core, struct call *call)
{
    const struct request *request = &call->request;
    if (request->kind >= CARPOOL_KIND_COUNT) {
        call_refuse(call, CARPOOL_INVALID, "no such kind of call");
    } else if (request->producer.size > LONGEST_PRODUCER_BYTES ||
               !convert_is_text(request->producer)) {
        call_refuse(call, CARPOOL_INVALID,
                    "a producer's name is at most %d bytes of UTF-8, with no NUL",
                    LONGEST_PRODUCER_BYTES);
    } else if (request->kind == CARPOOL_RESERVE_SEQUENCES) {
        route_to_ledger(core, call, "reserving takes a producer and one count");
    } else if (request->kind == CARPOOL_TRACK_IMPORT) {
        route_to_ledger(core, call, "tracking an import takes a producer and one step");
    } else if (request->kind == CARPOOL_DESCRIBE && request->pipeline.size == 0) {
        describe_all(core, call);
    } else {
        route_to_pipeline(core, call);
    }
}

void core_submit(struct core *core, struct call *call, struct origin *origin)
{
    call->origin = origin;
    call->scheduler = &core->scheduler;
    call->arrived_us = core->scheduler.now_us;
    core->scheduler.unanswered_calls++;
    call->identity = access_identify(core->access, &call->credential);
    if (core->scheduler.observer != NULL) {
        core->scheduler.observer->call_arrived(core->scheduler.observer, call);
    }
    if (call->identity == NULL) {
        call->outcome = (struct carpool_outcome){.sqlstate = text_of(SQLSTATE_NO_IDENTITY)};
        call_refuse(call, CARPOOL_DENIED, "%s",
                    call->credential.is_given ? "the token is not known"
                                              : "this server needs a token");
    } else if (call->outcome.status != CARPOOL_OK) {
        call_answer(call);
    } else if (core->stopping) {
        call_refuse(call, CARPOOL_UNAVAILABLE, CORE_STOPPING_MESSAGE);
    } else {
        route(core, call);
    }
}
