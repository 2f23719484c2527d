/* Carpool's C client, for C99 and C++. Link with -lcarpool, or with -lcarpool-shm if shared memory
 * is all you need. docs/client.md is the guide.
 *
 * Zero is the default of every member of the structs that you fill in, and new members come last:
 * name the ones you need, and your code keeps compiling. */
#ifndef CARPOOL_H
#define CARPOOL_H

#include <string.h>

#include "carpool_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Values and fields. They borrow what they are given. ---- */

/* A value of a type that lives in `text`, from bytes that need no terminating NUL. */
static inline struct carpool_value carpool_sized(enum carpool_type type, const void *data,
                                                 size_t size)
{
    const struct carpool_value value = {type, 0, {(const char *)data, size}};
    return value;
}

static inline struct carpool_value carpool_null(void)
{
    return carpool_sized(CARPOOL_NULL, NULL, 0);
}

static inline struct carpool_value carpool_integer(int64_t integer)
{
    const struct carpool_value value = {CARPOOL_INTEGER, integer, {NULL, 0}};
    return value;
}

static inline struct carpool_value carpool_boolean(bool boolean)
{
    const struct carpool_value value = {CARPOOL_BOOLEAN, boolean, {NULL, 0}};
    return value;
}

static inline struct carpool_value carpool_decimal(const char *digits)
{
    return carpool_sized(CARPOOL_DECIMAL, digits, strlen(digits));
}

static inline struct carpool_value carpool_string(const char *string)
{
    return carpool_sized(CARPOOL_TEXT, string, strlen(string));
}

static inline struct carpool_value carpool_json(const char *document)
{
    return carpool_sized(CARPOOL_JSON, document, strlen(document));
}

static inline struct carpool_value carpool_bytes(const void *data, size_t size)
{
    return carpool_sized(CARPOOL_BYTES, data, size);
}

static inline struct carpool_field carpool_named(const char *name, struct carpool_value value)
{
    const struct carpool_field field = {{name, strlen(name)}, value};
    return field;
}

/* The next part of the key, whatever its name. */
static inline struct carpool_field carpool_key(struct carpool_value value)
{
    return carpool_named("", value);
}

/* ---- Requests ---- */

/* One key to read, or one write. */
struct carpool_item {
    const struct carpool_field *fields;
    size_t field_count;
    /* Writes only: */
    enum carpool_op op;
    bool return_row;
    const struct carpool_value *expected_version; /* CONFLICT unless it is the stored one */
    /* A producer's writes only; at most one of the two, and the second only in producer mode: */
    const int64_t *sequence; /* your own number, from 0 to CARPOOL_MAX_SEQUENCE */
    const char *message_id;  /* up to 200 bytes; sent again to a pipeline, it reuses its number */
};

struct carpool_request {
    enum carpool_kind kind;
    const char *pipeline;
    const struct carpool_item *items;
    size_t item_count;
    uint32_t timeout_ms;     /* counted from the next carpool_poll; 0: the client's */
    const char *traceparent; /* W3C trace context */
    const char *producer;    /* in place of the client's; each write then needs its `sequence` */
    const char *job;         /* the job's id, in the four job calls */
    bool bypass_cache;       /* read from the database even if the pipeline has a cache */
};

/* ---- A client, which belongs to one thread at a time ---- */

struct carpool_client;

struct carpool_options {
    /* At most one of these. With neither: the default socket if it exists, else 127.0.0.1:5051. */
    const char *shm;  /* the path of carpoold's socket */
    const char *grpc; /* HOST:PORT */

    uint32_t timeout_ms;   /* for requests that have none; 0: the pipeline's alone */
    uint32_t reconnect_ms; /* how long calls wait for a lost server to come back; 0: 5 s */
    uint32_t max_calls;    /* unanswered at once; 0: 65,536 */
    size_t max_bytes;      /* of unanswered requests; 0: 64 MiB */

    /* Producer mode: under this name, of up to 200 bytes, the client numbers its writes and resends
     * those that go unanswered. Each takes effect at most once. */
    const char *producer;
    uint32_t message_window; /* how many of the latest message ids it remembers; 0: 262,144 */

    const char *token; /* for a server with `access:`; up to 4,096 visible ASCII characters */

    /* gRPC only. Each of the last four implies `tls`. Every new connection reads the files anew. */
    bool tls;
    const char *ca_file;   /* who vouches for the server; NULL: the system's authorities */
    const char *cert_file; /* with key_file, for mutual TLS */
    const char *key_file;
    const char *server_name; /* what the server's certificate must name; NULL: the host in `grpc` */
};

/* NULL, or what is wrong with `options`, in words that quote none of them. */
CARPOOL_API const char *carpool_options_problem(const struct carpool_options *options);

/* Copies `options`, which may be NULL. The first call connects, so a missing server shows in its
 * answer. NULL with errno set: EINVAL if carpool_options_problem finds one, EPROTONOSUPPORT for
 * gRPC in libcarpool-shm, or a lack of memory or descriptors. */
CARPOOL_API struct carpool_client *carpool_open(const struct carpool_options *options);

/* Does not wait: unanswered calls get UNKNOWN if they are writes that were sent, else UNAVAILABLE.
 * Not from a callback. */
CARPOOL_API void carpool_close(struct carpool_client *client);

/* Borrows `answer` and all that it points to until it returns. It may submit. NULL ignores
 * the answer. */
typedef void carpool_callback(void *context, const struct carpool_answer *answer);

/* Copies `request` for the next carpool_poll to send. Never blocks.
 *
 * OK: `callback` will run exactly once, from carpool_poll or carpool_close. Otherwise it never
 * will: OVERLOADED (past max_calls or max_bytes, or out of memory: poll, then try again),
 * TOO_LARGE, INVALID (no such kind or type; a negative number; a message id that cannot be used)
 * or UNAVAILABLE (the client is closing). */
CARPOOL_API enum carpool_status carpool_submit(struct carpool_client *client,
                                               const struct carpool_request *request,
                                               carpool_callback *callback, void *context);

/* Sends what was submitted and runs callbacks; returns how many. Waits up to `timeout_ms` for the
 * first (-1: no limit), unless no call is pending or a signal arrives. From a callback, it does
 * nothing. */
CARPOOL_API size_t carpool_poll(struct carpool_client *client, int timeout_ms);

/* Calls whose callback has yet to run. */
CARPOOL_API size_t carpool_pending(const struct carpool_client *client);

/* For an event loop, level- or edge-triggered: call carpool_poll(client, 0) whenever this is
 * readable, which covers submits, answers, deadlines and reconnects. It stays the same until
 * carpool_close. Never read or close it. */
CARPOOL_API int carpool_descriptor(struct carpool_client *client);

/* ---- Blocking calls. Other calls' callbacks run while they wait. Not from a callback. ---- */

/* An answer that you own. Start it zeroed, reuse it for any number of calls, then free it. */
struct carpool_reply {
    struct carpool_answer answer;
    struct carpool_outcome outcome; /* the call's if it failed as a whole, else its first item's */
    struct carpool_row row;         /* the first item's first row; empty if it has none */
    void *memory;                   /* private */
    size_t memory_bytes;            /* private */
};

CARPOOL_API void carpool_reply_free(struct carpool_reply *reply);

/* Returns the status of the call as a whole; each item has its own in `reply->answer.results`. */
CARPOOL_API enum carpool_status carpool_call(struct carpool_client *client,
                                             const struct carpool_request *request,
                                             struct carpool_reply *reply);

/* Reads one row by a key of one part. Returns `reply->outcome.status`: NOT_FOUND for a miss. */
CARPOOL_API enum carpool_status carpool_get(struct carpool_client *client, const char *pipeline,
                                            struct carpool_value key, struct carpool_reply *reply);

/* Upserts one row. Returns `reply->outcome.status`. */
CARPOOL_API enum carpool_status carpool_put(struct carpool_client *client, const char *pipeline,
                                            const struct carpool_field *fields, size_t field_count,
                                            struct carpool_reply *reply);

/* ---- The same blocking calls for any number of threads, riding together on one connection ---- */

struct carpool_shared;

CARPOOL_API struct carpool_shared *carpool_shared_open(const struct carpool_options *options);

/* Only once every call has returned. */
CARPOOL_API void carpool_shared_close(struct carpool_shared *shared);

CARPOOL_API enum carpool_status carpool_shared_call(struct carpool_shared *shared,
                                                    const struct carpool_request *request,
                                                    struct carpool_reply *reply);
CARPOOL_API enum carpool_status carpool_shared_get(struct carpool_shared *shared,
                                                   const char *pipeline, struct carpool_value key,
                                                   struct carpool_reply *reply);
CARPOOL_API enum carpool_status carpool_shared_put(struct carpool_shared *shared,
                                                   const char *pipeline,
                                                   const struct carpool_field *fields,
                                                   size_t field_count, struct carpool_reply *reply);

/* The library's version, such as "0.1.0". */
CARPOOL_API const char *carpool_version(void);

#ifdef __cplusplus
}
#endif

#endif
