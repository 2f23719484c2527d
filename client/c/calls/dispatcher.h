/* Carries each call from its submission to its one answer: sending in order, deadlines, and what
 * becomes of calls when a server leaves. It never waits. */
#pragma once

#include "client/c/calls/numbering.h"
#include "client/c/connection/connection.h"

struct dispatcher {
    struct client_connection connection;
    struct pending_table table;
    struct client_numbering numbering;
    struct buffer rewritten; /* an answer as in_doubt_rewrite has changed it */
    /* Each call is in one of these, oldest first. Callbacks can add only to `fresh`, which makes
     * the others safe to walk while callbacks run. */
    struct list fresh; /* its deadline is not set yet */
    struct list held;  /* writes that wait for numbers, or behind one that does */
    struct list unsent;
    struct list sent;
    size_t pending_count;  /* callbacks yet to run */
    size_t answered_count; /* callbacks run so far */
    int64_t now_ns;        /* as of the last turn */
    int64_t sweep_ns;      /* when to look for calls past their deadline */
    uint64_t last_write;   /* the tag of the latest write submitted */
    bool is_unordered;     /* calls in flight come from different threads, so none is "first" */
    bool has_more_answers; /* the last turn left some with the transport */
};

/* False with errno set. Call dispatcher_close either way. */
[[nodiscard]] bool dispatcher_open(struct dispatcher *dispatcher,
                                   const struct carpool_options *options, struct poller *poller);

/* Answers every call. Its callbacks must not add any. */
void dispatcher_close(struct dispatcher *dispatcher);

[[nodiscard]] enum carpool_status dispatcher_add(struct dispatcher *dispatcher,
                                                 const struct carpool_request *request,
                                                 uint32_t timeout_ms, carpool_callback *callback,
                                                 void *context);

/* Does a bounded amount of all that can be done now. */
void dispatcher_turn(struct dispatcher *dispatcher);

/* False if a turn is due now. Otherwise the next is due when the transport's descriptor is
 * readable, or at dispatcher_due_ns. */
bool dispatcher_may_sleep(struct dispatcher *dispatcher);

int64_t dispatcher_due_ns(const struct dispatcher *dispatcher);
