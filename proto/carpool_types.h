/* The vocabulary that Carpool's clients and server share: statuses, operations, values and rows. */
#ifndef CARPOOL_TYPES_H
#define CARPOOL_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CARPOOL_API __attribute__((visibility("default")))

/* The limits, the same through every door. */
enum {
    CARPOOL_MAX_REQUEST_BYTES = 16 << 20,
    CARPOOL_MAX_ANSWER_BYTES = 64 << 20,
    CARPOOL_MAX_ITEMS = 100000,
    CARPOOL_MAX_JSON_DEPTH = 128,
};

/* Sequence numbers run from 0 to this. */
#define CARPOOL_MAX_SEQUENCE (INT64_MAX - 2)

/* Name, HTTP status, gRPC code, what causes it, meaning. The position is the number on the wire,
 * so only append. */
#define CARPOOL_STATUSES(X)                                                                        \
    X(OK, 200, OK, NOBODY, "done")                                                                 \
    X(STALE, 204, OK, NOBODY, "an equal or higher version won")                                    \
    X(DUPLICATE, 204, OK, NOBODY, "this producer's sequence number already took effect")           \
    X(NOT_FOUND, 404, NOT_FOUND, CALLER, "no such row")                                            \
    X(ALREADY_EXISTS, 409, ALREADY_EXISTS, CALLER, "a unique key is taken")                        \
    X(CONFLICT, 412, ABORTED, CALLER, "the expected version is not the stored one")                \
    X(INVALID, 400, INVALID_ARGUMENT, CALLER, "a bad request or value")                            \
    X(DENIED, 403, PERMISSION_DENIED, CALLER, "no credential, or no right")                        \
    X(TOO_LARGE, 413, RESOURCE_EXHAUSTED, CALLER, "past a limit")                                  \
    X(OVERLOADED, 429, RESOURCE_EXHAUSTED, MOMENT,                                                 \
      "the queue is full; not applied, safe to resend")                                            \
    X(UNAVAILABLE, 503, UNAVAILABLE, MOMENT, "out of service; not applied, safe to resend")        \
    X(TIMEOUT, 504, DEADLINE_EXCEEDED, MOMENT, "the deadline passed; not applied, safe to resend") \
    X(UNKNOWN, 502, UNKNOWN, SERVER, "the write may have been committed")                          \
    X(INTERNAL, 500, INTERNAL, SERVER, "a fault in Carpool or in the pipeline's handler")

#define CARPOOL_ENUMERATOR(name, ...) CARPOOL_##name,

enum carpool_status {
    CARPOOL_STATUSES(CARPOOL_ENUMERATOR) CARPOOL_STATUS_COUNT
};

/* Name, spelling, inserts an absent row, resets the fields not given. Only append. */
#define CARPOOL_OPS(X)                              \
    X(UPSERT, "upsert", true, false)                \
    X(UPSERT_REPLACE, "upsert_replace", true, true) \
    X(INSERT, "insert", true, false)                \
    X(MERGE, "merge", false, false)                 \
    X(REPLACE, "replace", false, true)              \
    X(DELETE, "delete", false, false)

enum carpool_op {
    CARPOOL_OPS(CARPOOL_ENUMERATOR) CARPOOL_OP_COUNT
};

/* What a call asks for. Only append. */
enum carpool_kind {
    CARPOOL_QUERY,             /* each item is a key */
    CARPOOL_UPDATE,            /* each item is a write */
    CARPOOL_DESCRIBE,          /* no items; with no pipeline named, all of them */
    CARPOOL_SET_MAX_DELAY,     /* one item: integer `delay_us` and, optionally, text `partition` */
    CARPOOL_RESERVE_SEQUENCES, /* a producer, no pipeline, one item: `count`; the row has `first` */
    CARPOOL_EVICT,             /* each item is a key; with none, all that the pipeline has cached */
    CARPOOL_SUBMIT_JOB,        /* a job's id, and one item: its input */
    CARPOOL_LOOK_AT_JOB,       /* a job's id, and no items; so too the next two */
    CARPOOL_WATCH_JOB, /* a look that waits until the job has ended, or the call's time is up */
    CARPOOL_CANCEL_JOB,
    CARPOOL_TRACK_IMPORT, /* only for `carpool put`: a producer, no pipeline, one item */
    CARPOOL_KIND_COUNT,
};

/* The server converts a value to its field's type, so the text "42" suits an integer column. */
enum carpool_type {
    CARPOOL_NULL,
    CARPOOL_INTEGER, /* in `integer` */
    CARPOOL_BOOLEAN, /* in `integer`: 0 or 1 */
    CARPOOL_DECIMAL, /* in `text`: a number with all its digits, NaN or [-]Infinity */
    CARPOOL_TEXT,    /* in `text`: UTF-8; also uuids, times, enums and the rest */
    CARPOOL_BYTES,   /* in `text`: any bytes */
    CARPOOL_JSON,    /* in `text`: a JSON document; also SQL arrays */
    CARPOOL_TYPE_COUNT,
};

/* Borrowed bytes, with no terminating NUL. */
struct carpool_text {
    const char *data;
    size_t size;
};

struct carpool_value {
    enum carpool_type type;
    int64_t integer;
    struct carpool_text text;
};

/* The parts of a key may go without names, in the key's order. */
struct carpool_field {
    struct carpool_text name;
    struct carpool_value value;
};

/* A borrowed run of fields. Reading consumes it, so copy the struct to read twice. */
struct carpool_row {
    const char *data;
    size_t size;
};

/* A borrowed run of rows. Reading consumes it. */
struct carpool_rows {
    const char *data;
    size_t size;
};

/* How a call or one of its items ended. Texts that do not apply are empty. */
struct carpool_outcome {
    enum carpool_status status;
    struct carpool_text message;
    struct carpool_text field; /* the field or constraint at fault */
    struct carpool_text sqlstate;
};

/* One item's answer. A read that misses is NOT_FOUND with no row. */
struct carpool_result {
    struct carpool_outcome outcome;
    struct carpool_rows rows;
};

/* A borrowed run of results, in the order of the call's items. Reading consumes it. */
struct carpool_results {
    const char *data;
    size_t size;
};

/* If `outcome` is not OK the call failed as a whole, and there are no results. */
struct carpool_answer {
    struct carpool_outcome outcome;
    bool bare; /* the pipeline returns one field, shown as a value and not as an object */
    bool many; /* the pipeline returns a list of rows for each item */
    uint32_t result_count;
    struct carpool_results results;
};

/* Each takes the next element off the front. False at the end, or at bytes that are not one. */
CARPOOL_API bool carpool_results_next(struct carpool_results *results,
                                      struct carpool_result *result);
CARPOOL_API bool carpool_rows_next(struct carpool_rows *rows, struct carpool_row *row);
CARPOOL_API bool carpool_row_next(struct carpool_row *row, struct carpool_field *field);

/* False if the row has no field of that name. */
CARPOOL_API bool carpool_row_find(struct carpool_row row, const char *name,
                                  struct carpool_value *value);

CARPOOL_API const char *carpool_status_name(enum carpool_status status);
CARPOOL_API const char *carpool_status_meaning(enum carpool_status status);

/* True for OK, STALE and DUPLICATE: nothing is left for the caller to do. */
CARPOOL_API bool carpool_status_succeeded(enum carpool_status status);

CARPOOL_API const char *carpool_op_name(enum carpool_op op);
CARPOOL_API bool carpool_op_parse(struct carpool_text name, enum carpool_op *op);

#ifdef __cplusplus
}
#endif

#endif
