/* What the parts of the gRPC door share. Everything here belongs to the door's thread.
 *
 * Each turn takes the events that gRPC has ready, collects the engine's answers, lets every stream
 * that either touched read and write, and hands all the new calls over at once. */
#pragma once

#include "proto/grpc/link.h"
#include "proto/protobuf/read.h"
#include "server/engine/handover.h"
#include "server/front/grpc/corks.h"
#include "server/front/session.h"

enum {
    UNARY_SESSION_COUNT = 64,
    /* About what gRPC itself keeps for an open call. */
    OPEN_CALL_BYTES = 16 << 10,
};

struct loop {
    struct engine *engine;
    struct handover *handover;
    grpc_server *server;
    grpc_completion_queue *queue;
    void *unary_methods[CARPOOL_KIND_COUNT];
    int64_t max_age_us; /* of a stream; 0: none */

    int64_t now_us;       /* gRPC's monotonic clock, as of this turn */
    int64_t alarm_us;     /* when the next turn must come at the latest */
    bool stopping;        /* shutdown has begun */
    int64_t stopped_us;   /* and when */
    size_t awaited_count; /* places for new calls that gRPC holds */
    size_t open_count;    /* gRPC calls that have arrived and are not freed */

    struct list unwatched; /* unary calls not yet watched for cancellation, oldest first */
    struct list duplexes;  /* all that are open */
    struct list touched;   /* duplexes to advance this turn */
    struct list timed;     /* duplexes to advance every so often */
    struct list writes;    /* pending, oldest first */

    struct corks corks;
    struct quota quota;
    struct session unary_sessions[UNARY_SESSION_COUNT]; /* by a hash of the pipeline */

    /* For the one message or answer at hand. */
    struct protobuf_arena arena;
    struct buffer joined;
    struct buffer inflated;
    struct buffer records;
    struct buffer encoded;
};

/* The tag of every batch. Embed it. */
struct completion {
    void (*done)(struct completion *completion, bool ok);
};

/* What a call's `context` points to. Embed it. */
struct call_owner {
    /* Owns `call` again. */
    void (*answered)(struct call_owner *owner, struct call *call);
};

/* A write that its caller has yet to take. Embed it, and unlink it once it is done. */
struct pending_write {
    struct list link;
    grpc_call *rpc;
    int64_t started_us;
};

static inline void loop_note_write(struct loop *loop, struct pending_write *write, grpc_call *rpc)
{
    *write = (struct pending_write){.rpc = rpc, .started_us = loop->now_us};
    list_append(&loop->writes, &write->link);
}

static inline void loop_set_alarm(struct loop *loop, int64_t when_us)
{
    if (when_us < loop->alarm_us) {
        loop->alarm_us = when_us;
    }
}

static inline int64_t microseconds_of(gpr_timespec time)
{
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}
