/* A gRPC call that reads and writes any number of messages: what Stream, health and reflection are
 * built on. It keeps one write in flight, stops reading while its caller does, and sends its status
 * after its last message. A method that nobody serves gets one too, to be told so. */
#pragma once

#include "server/front/grpc/message.h"

struct duplex;

struct duplex_method {
    const char *path;
    size_t state_bytes;
    /* Anything but OK ends the call with that outcome, once it is no longer `busy`. */
    struct carpool_outcome (*take)(struct duplex *duplex, struct carpool_text message);
    /* Runs once the call has begun, and at the end of each turn that touched it. Without one, the
     * call ends at shutdown. */
    void (*advance)(struct duplex *duplex);
};

struct duplex {
    struct loop *loop;
    void *state; /* the method's own; starts zeroed */
    gpr_timespec deadline;
    grpc_metadata_array headers;
    bool is_admitted; /* its caller's user, as of its arrival */
    struct outbox outbox;
    struct session session;

    /* The method sets these. */
    bool paused;       /* read no further message for now, whatever the session says */
    bool busy;         /* more will be written, so neither end nor free the call */
    size_t kept_bytes; /* what it holds besides its calls and the outbox */

    /* The method reads these. */
    bool reads_done; /* after a half-close, a bad message or duplex_end */
    bool gone;       /* nothing reaches the caller any more */

    struct list link; /* in the loop's `duplexes` */

    /* The rest is duplex.c's own. */
    const struct duplex_method *method;
    grpc_call *rpc;
    grpc_call_details details;
    struct completion arrived;
    struct completion received;
    struct completion sent;
    struct completion closed;
    grpc_metadata greeting;
    grpc_byte_buffer *receiving;
    grpc_byte_buffer *sending;
    size_t sending_bytes; /* gRPC empties `sending` as the write starts */
    struct ending ending;
    struct pending_write write;
    uint16_t port; /* the caller's */
    int cancelled;
    bool is_receiving;
    bool is_sending;
    bool has_ended;
    bool is_closed;
    struct list touched_link;
    struct list timed_link;
    int64_t due_us;
};

/* Takes every call that is not unary.h's, from now until the server shuts down. */
void duplex_serve(struct loop *loop);

/* Each turn, last: reads, writes, ends and frees what is due. */
void duplex_advance_all(struct loop *loop);

/* Has the call advanced at the end of this turn. */
void duplex_touch(struct duplex *duplex);

/* Has the call advanced again at that time. */
void duplex_touch_at(struct duplex *duplex, int64_t due_us);

/* Brings the session up to date with the outbox and `kept_bytes`. Each advance ends with it. */
void duplex_recount(struct duplex *duplex);

/* Queues one message of its own. */
void duplex_send(struct duplex *duplex, const ProtobufCMessage *message);

/* Reads no more. The first failure given is what the call ends with. */
void duplex_end(struct duplex *duplex, struct carpool_outcome outcome);

/* duplex_end, for shutdown. */
void duplex_end_unavailable(struct duplex *duplex);

/* For a small message, valid until `take` returns. NULL if it is broken or not small. */
[[nodiscard]] void *duplex_unpack(struct duplex *duplex,
                                  const ProtobufCMessageDescriptor *descriptor,
                                  struct carpool_text message);

/* The methods. */
extern const struct duplex_method STREAM_METHOD;
extern const struct duplex_method HEALTH_CHECK_METHOD;
extern const struct duplex_method HEALTH_WATCH_METHOD;
extern const struct duplex_method REFLECTION_METHOD;
extern const struct duplex_method REFLECTION_ALPHA_METHOD;
