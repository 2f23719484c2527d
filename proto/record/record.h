/* Requests and answers as flat, pointer-free records. The rings carry them as they are; the other
 * doors translate to and from them. Readers check every size, and borrow from the record.
 *
 *   request    u64 tag, u32 item count, u32 timeout in ms, u8 kind, u8 extension count,
 *              u8 size and pipeline, extension..., item...
 *   extension  u8 type, u32 size and bytes; an unknown type is skipped
 *   item       u8 op, u8 flags, [i64 sequence], [expected version, as a field with no name], row
 *   answer     u64 tag, u32 result count, u8 flags, outcome, result...
 *   outcome    u8 status; if its top bit is set: message, field, SQLSTATE, each u32 size and bytes
 *   result     outcome, u32 size, row...
 */
#pragma once

#include "proto/base/text.h"
#include "proto/record/row.h"

struct request {
    uint64_t tag; /* the sender's own; the answer repeats it */
    enum carpool_kind kind;
    uint32_t timeout_ms; /* 0: the pipeline's alone */
    uint32_t item_count;
    struct carpool_text pipeline;
    struct carpool_text traceparent; /* W3C trace context, or empty */
    struct carpool_text producer;    /* of a call whose writes have sequence numbers, or empty */
    struct carpool_text job;         /* a job's id, or empty */
    bool bypass_cache;
    struct carpool_text items; /* set by request_read, for request_next_item */
};

struct request_item {
    enum carpool_op op; /* as sent: not checked here */
    bool return_row;
    bool has_sequence;
    int64_t sequence;
    bool has_expected;
    struct carpool_value expected; /* the version that must be the stored one */
    struct carpool_row row;        /* set by request_next_item */
};

/* Starts a request. `item_count` items must follow. */
void request_put_header(struct buffer *out, const struct request *request);

/* For a writer that learns the count last. `start` is where the request begins in `out`. */
void request_set_item_count(struct buffer *out, size_t start, uint32_t item_count);

/* Starts an item. One row must follow (row.h). */
void request_put_item(struct buffer *out, const struct request_item *item);

/* False if the header is broken; `tag` is then still set if the record was long enough. */
[[nodiscard]] bool request_read(struct carpool_text record, struct request *request);

[[nodiscard]] bool request_next_item(struct carpool_text *items, struct request_item *item);

/* Borrows `message`. */
static inline struct carpool_outcome outcome_of(enum carpool_status status, const char *message)
{
    return (struct carpool_outcome){.status = status, .message = text_of(message)};
}

/* Starts an answer. `result_count` results must follow; `answer->results` is ignored. */
void answer_put_header(struct buffer *out, uint64_t tag, const struct carpool_answer *answer);

/* A whole answer that fails its call. */
void answer_put_failure(struct buffer *out, uint64_t tag, enum carpool_status status,
                        const char *message);

void answer_put_result(struct buffer *out, const struct carpool_result *result);

/* Starts a result whose rows are written in place. Pass what it returns to answer_end_result. */
size_t answer_begin_result(struct buffer *out, const struct carpool_outcome *outcome);
void answer_end_result(struct buffer *out, size_t start);

[[nodiscard]] bool answer_read(struct carpool_text record, uint64_t *tag,
                               struct carpool_answer *answer);
