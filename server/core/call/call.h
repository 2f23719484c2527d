/* One request and its answer. A door makes a call from a request record, lends it to the engine,
 * gets it back answered, encodes the answer and frees it. A call belongs to one thread at a time.
 */
#pragma once

#include "proto/base/list.h"
#include "proto/record/record.h"
#include "server/base/arena.h"
#include "server/core/call/access.h"

#define DOORS(X)    \
    X(GRPC, "grpc") \
    X(SHM, "shm")   \
    X(HTTP, "http")

#define DOOR_ENUMERATOR(name, label) DOOR_##name,

enum door_kind {
    DOORS(DOOR_ENUMERATOR) DOOR_COUNT
};

/* As a time. */
#define CORE_NEVER INT64_MAX

struct call;
struct item;
struct lane;
struct scheduler;

/* Where answered calls go. Embed it in a connection that outlives its calls. */
struct origin {
    enum door_kind door;
    /* Runs on the engine thread, once for each call, perhaps before the submit returns. It owns
     * the call again and may free it, but must neither submit nor cancel. */
    void (*answered)(struct origin *origin, struct call *call);
};

struct call {
    /* The door's own; core never touches these. */
    void *context;
    struct list door_link;

    /* For the door to set before it submits. */
    struct credential credential;
    bool is_atomic; /* its writes are one unit: they take effect together or not at all */

    /* The hand-over's own, while it carries the call. */
    struct list handover_link;
    struct list cancel_link;
    bool has_cancel_link;

    /* Fixed by call_new. */
    struct request request;
    size_t size_bytes; /* the memory held before any answer: what a door counts against a caller */

    /* Core's own. */
    struct origin *origin;
    const struct identity *identity;
    struct scheduler *scheduler;
    struct lane *lane;
    struct list link; /* among its lane's waiting or admitted calls */
    struct arena arena;
    struct item *items;
    uint32_t item_count;
    uint32_t admitted_count;
    uint32_t unanswered_count; /* its items, and anyone in the middle of going through them */
    uint32_t queued_count; /* with `keeps_list_order`: items from the first that are on their way */
    bool keeps_list_order; /* a write that waits for its key holds back those after it */
    bool cancelled;
    bool awaits_check; /* an item was refused, perhaps only by an outdated schema */
    bool bare;
    bool many;
    int64_t arrived_us;
    int64_t deadline_us;
    uint64_t schema_check; /* how many checks of its pipeline's schema began before it arrived */
    size_t answer_bytes;   /* the rows held for the answer */
    size_t pooled_bytes;   /* the part of them that counts against all calls together */
    struct carpool_outcome outcome;
    struct buffer *prepared; /* the whole answer, for a kind that is not answered item by item */
    void *trace;             /* the observer's own */
};

/* Whether its caller has gone or its deadline has passed. */
static inline bool call_is_over(const struct call *call, int64_t now_us)
{
    return call->cancelled || now_us >= call->deadline_us;
}

/* Copies `record`. Never fails: a broken record makes a call that core answers INVALID. The door
 * checks CARPOOL_MAX_REQUEST_BYTES on its own wire format; core checks everything else. */
[[nodiscard]] struct call *call_new(struct carpool_text record);

/* Counts an item's rows towards the answer, until call_free. Or else TOO_LARGE, if the answer would
 * pass its limit, or OVERLOADED, if the process's answers together would pass theirs. */
[[nodiscard]] enum carpool_status call_claim_rows(struct call *call, size_t size_bytes);

/* An empty buffer of the call's, for its whole answer record. */
struct buffer *call_prepare_answer(struct call *call);

/* Goes through an answered call's results where they lie. It borrows from the call. */
struct call_reader {
    struct carpool_answer answer; /* take its results with call_next_result */
    const struct item *next_item;
    uint32_t items_left;
};

struct call_reader call_read_answer(const struct call *call);

/* False after the last. */
bool call_next_result(struct call_reader *reader, struct carpool_result *result);

/* Appends the answer record of an answered call. */
void call_put_answer(const struct call *call, struct buffer *out);

/* Leaves the returned rows out of a write's answer. Each item keeps its status. */
void call_drop_rows(struct call *call);

void call_free(struct call *call);
