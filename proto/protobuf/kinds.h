/* How each kind of call appears in carpool.proto. */
#pragma once

#include "proto/carpool_types.h"

enum protobuf_reply {
    PROTOBUF_ANSWER,
    PROTOBUF_DESCRIPTION,
    PROTOBUF_JOB_ANSWER,
};

/* What a StreamResponse says of its stream, the less urgent first. */
enum protobuf_notice {
    PROTOBUF_NO_NOTICE,
    PROTOBUF_AGED,     /* `closing` */
    PROTOBUF_STOPPING, /* `closing` and `stopping` */
};

/* Kind; unary method; its list in a StreamRequest; the shape of its
 * request, which names a function in read_request.c and a form in write.c; its
 * reply. In the order in which a StreamRequest's lists are taken. */
#define PROTOBUF_KINDS(X)                                                       \
    X(SET_MAX_DELAY, "SetMaxDelay", max_delays, max_delay, ANSWER)              \
    X(UPDATE, "Update", updates, update, ANSWER)                                \
    X(EVICT, "Evict", evictions, eviction, ANSWER)                              \
    X(QUERY, "Query", queries, query, ANSWER)                                   \
    X(DESCRIBE, "Describe", describes, describe, DESCRIPTION)                   \
    X(RESERVE_SEQUENCES, "ReserveSequences", reservations, reservation, ANSWER) \
    X(SUBMIT_JOB, "SubmitJob", job_submits, submission, JOB_ANSWER)             \
    X(CANCEL_JOB, "CancelJob", job_cancels, job, JOB_ANSWER)                    \
    X(LOOK_AT_JOB, "LookAtJob", job_looks, job, JOB_ANSWER)                     \
    X(WATCH_JOB, "WatchJob", job_watches, job, JOB_ANSWER)                      \
    X(TRACK_IMPORT, "TrackImport", import_steps, import_step, ANSWER)
