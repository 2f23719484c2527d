/* How each kind of call appears in carpool.proto. */
#pragma once

#include "proto/carpool_types.h"

/* Each is the number of its list in a StreamResponse. */
enum protobuf_reply {
    PROTOBUF_ANSWER = 1,
    PROTOBUF_DESCRIPTION = 2,
    PROTOBUF_JOB_ANSWER = 4,
};

/* What a StreamResponse says of its stream, the less urgent first. */
enum protobuf_notice {
    PROTOBUF_NO_NOTICE,
    PROTOBUF_AGED,     /* `closing` */
    PROTOBUF_STOPPING, /* `closing` and `stopping` */
};

/* Kind; unary method; its list in a StreamRequest, and that list's number; the shape of its
 * request, which names a function in read_request.c and a form in write.c; its
 * reply. In the order in which a StreamRequest's lists are taken. */
#define PROTOBUF_KINDS(X)                                                          \
    X(SET_MAX_DELAY, "SetMaxDelay", max_delays, 1, max_delay, ANSWER)              \
    X(UPDATE, "Update", updates, 2, update, ANSWER)                                \
    X(EVICT, "Evict", evictions, 5, eviction, ANSWER)                              \
    X(QUERY, "Query", queries, 3, query, ANSWER)                                   \
    X(DESCRIBE, "Describe", describes, 4, describe, DESCRIPTION)                   \
    X(RESERVE_SEQUENCES, "ReserveSequences", reservations, 6, reservation, ANSWER) \
    X(SUBMIT_JOB, "SubmitJob", job_submits, 7, submission, JOB_ANSWER)             \
    X(CANCEL_JOB, "CancelJob", job_cancels, 8, job, JOB_ANSWER)                    \
    X(LOOK_AT_JOB, "LookAtJob", job_looks, 9, job, JOB_ANSWER)                     \
    X(WATCH_JOB, "WatchJob", job_watches, 10, job, JOB_ANSWER)                     \
    X(TRACK_IMPORT, "TrackImport", import_steps, 11, import_step, ANSWER)
