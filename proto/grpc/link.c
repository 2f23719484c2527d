#include "proto/grpc/link.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/text.h"

enum {
    /* Far below the 4 MiB that stock clients accept, so that a message unpacks within the cache. */
    JOINED_MESSAGE_BYTES = 128 << 10,
};

struct outbox_message {
    struct list link;
    struct buffer bytes;
};

struct carpool_text link_find_header(const grpc_metadata_array *headers, const char *key)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (text_is(link_text(&headers->metadata[i].key), key)) {
            return link_text(&headers->metadata[i].value);
        }
    }
    return (struct carpool_text){0};
}

struct carpool_text link_join(grpc_byte_buffer *payload, struct buffer *spare)
{
    const grpc_slice_buffer *pieces = &payload->data.raw.slice_buffer;
    if (pieces->count == 1) {
        return link_text(&pieces->slices[0]);
    }
    if (buffer_grow(spare, pieces->length)) {
        for (size_t i = 0; i < pieces->count; i++) {
            const struct carpool_text piece = link_text(&pieces->slices[i]);
            buffer_append(spare, piece.data, piece.size);
        }
    }
    return buffer_text(spare);
}

void link_start(grpc_call *call, const grpc_op *ops, size_t count, void *tag)
{
    const grpc_call_error error = grpc_call_start_batch(call, ops, count, tag, NULL);
    assert(error == GRPC_CALL_OK);
}

void link_start_receive(grpc_call *call, grpc_byte_buffer **payload, void *tag)
{
    const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = payload};
    link_start(call, &op, 1, tag);
}

void link_start_send(grpc_call *call, grpc_byte_buffer *payload, void *tag)
{
    const grpc_op op = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = payload};
    link_start(call, &op, 1, tag);
}

void link_free_queue(grpc_completion_queue *queue)
{
    grpc_completion_queue_shutdown(queue);
    grpc_event event;
    do {
        event = grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    } while (event.type != GRPC_QUEUE_SHUTDOWN);
    grpc_completion_queue_destroy(queue);
}

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->messages);
    outbox->size_bytes = 0;
}

static void free_message(void *context)
{
    struct outbox_message *message = context;
    buffer_free(&message->bytes);
    free(message);
}

static bool append(struct outbox *outbox, struct outbox_message *message, struct carpool_text part)
{
    if (!buffer_grow(&message->bytes, part.size)) {
        return false;
    }
    buffer_append(&message->bytes, part.data, part.size);
    outbox->size_bytes += part.size;
    return true;
}

bool outbox_add_apart(struct outbox *outbox, struct carpool_text message)
{
    struct outbox_message *newest = calloc(1, sizeof *newest);
    if (newest == NULL || !append(outbox, newest, message)) {
        free(newest);
        return false;
    }
    list_append(&outbox->messages, &newest->link);
    return true;
}

bool outbox_add(struct outbox *outbox, struct carpool_text part)
{
    if (!list_is_empty(&outbox->messages)) {
        struct outbox_message *newest =
            CONTAINER_OF(outbox->messages.previous, struct outbox_message, link);
        if (newest->bytes.size + part.size <= JOINED_MESSAGE_BYTES) {
            return append(outbox, newest, part);
        }
    }
    return outbox_add_apart(outbox, part);
}

grpc_byte_buffer *outbox_take(struct outbox *outbox)
{
    if (list_is_empty(&outbox->messages)) {
        return NULL;
    }
    struct outbox_message *oldest =
        CONTAINER_OF(outbox->messages.next, struct outbox_message, link);
    list_remove(&oldest->link);
    outbox->size_bytes -= oldest->bytes.size;

    grpc_slice slice =
        grpc_slice_new_with_user_data(oldest->bytes.data, oldest->bytes.size, free_message, oldest);
    grpc_byte_buffer *payload = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return payload;
}

void outbox_clear(struct outbox *outbox)
{
    LIST_EACH (link, &outbox->messages) {
        free_message(CONTAINER_OF(link, struct outbox_message, link));
    }
    outbox_init(outbox);
}
