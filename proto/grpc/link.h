/* What both ends of a gRPC connection need of the core library. */
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "proto/base/buffer.h"
#include "proto/base/list.h"

/* A response header on every stream. It tells a client that Carpool itself has answered. */
#define LINK_VERSION_HEADER "carpool-version"

#define LINK_TOKEN_HEADER "authorization"

#define LINK_OPTION(name, number)                                          \
    {                                                                      \
        .type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number) \
    }

/* Borrows from `*slice`, which may hold short text within itself. */
static inline struct carpool_text link_text(const grpc_slice *slice)
{
    return (struct carpool_text){(const char *)GRPC_SLICE_START_PTR(*slice),
                                 GRPC_SLICE_LENGTH(*slice)};
}

/* The first value under `key`, or empty. */
struct carpool_text link_find_header(const grpc_metadata_array *headers, const char *key);

/* A message in one piece: borrowed from `payload` if it arrived so, else joined in `spare`. */
struct carpool_text link_join(grpc_byte_buffer *payload, struct buffer *spare);

/* Starts a batch. `tag` comes out of the call's completion queue, even if the call has ended. */
void link_start(grpc_call *call, const grpc_op *ops, size_t count, void *tag);

void link_start_receive(grpc_call *call, grpc_byte_buffer **payload, void *tag);

/* Only one may be in flight on a call. Destroy `payload` once `tag` is out. */
void link_start_send(grpc_call *call, grpc_byte_buffer *payload, void *tag);

/* Drains the queue, which must have nothing in flight, and frees it. */
void link_free_queue(grpc_completion_queue *queue);

/* Messages that wait for a stream's one write in flight. */
struct outbox {
    struct list messages;
    size_t size_bytes;
};

void outbox_init(struct outbox *outbox);

/* Joins `part` to the newest message, unless that would grow large. False if memory ran out. */
[[nodiscard]] bool outbox_add(struct outbox *outbox, struct carpool_text part);

/* Adds a message that follows the others as one of its own. */
[[nodiscard]] bool outbox_add_apart(struct outbox *outbox, struct carpool_text message);

/* The oldest message, for the caller to destroy, or NULL. */
[[nodiscard]] grpc_byte_buffer *outbox_take(struct outbox *outbox);

void outbox_clear(struct outbox *outbox);
