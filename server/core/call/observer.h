/* Lets a tracer follow calls and batches. Every hook runs on the engine thread. */
#pragma once

#include "server/core/call/call.h"

/* What an observer may know of a batch that has ended. */
struct batch_report {
    const char *pipeline;
    const char *operation; /* "read", "write" or "identify" */
    bool runs_plugin;      /* and so made no trip to PostgreSQL */
    uint32_t item_count;
    int64_t started_us; /* core handed it to its handler */
    int64_t sent_us;    /* the handler sent it to the database; 0 if it never did */
    int64_t ended_us;
    const char *failure; /* NULL, or a word for what went wrong */
    struct carpool_text sqlstate;
    /* The `trace` of the calls that rode in it, where not NULL. One may stand more than once. */
    void *const *traces;
    size_t trace_count;
};

/* Embed it. */
struct observer {
    /* May set `call->trace` to follow this call. `call->arrived_us` is set. */
    void (*call_arrived)(struct observer *observer, struct call *call);
    /* Only for a call with a `trace`. `worst` is its own status if it failed as a whole, else
     * that of its first item that did not succeed, else OK. A read's miss counts as OK. */
    void (*call_answered)(struct observer *observer, struct call *call, enum carpool_status worst,
                          int64_t now_us);
    /* Only for a batch with a traced call in it, and before that call is answered. */
    void (*batch_ended)(struct observer *observer, const struct batch_report *report);
};
