#include "server/front/grpc/duplex.h"

#include <assert.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/front/grpc/sockets.h"

enum {
    AWAITED_COUNT = 64,
    SMALL_MESSAGE_BYTES = 16 << 10,
    SMALL_UNPACKED_BYTES = 4 << 20,
};

static const struct duplex_method *const METHODS[] = {
    &STREAM_METHOD,     &HEALTH_CHECK_METHOD,     &HEALTH_WATCH_METHOD,
    &REFLECTION_METHOD, &REFLECTION_ALPHA_METHOD,
};

void duplex_touch(struct duplex *duplex)
{
    if (list_is_empty(&duplex->touched_link)) {
        list_append(&duplex->loop->touched, &duplex->touched_link);
    }
}

void duplex_touch_at(struct duplex *duplex, int64_t due_us)
{
    struct list *timed = &duplex->loop->timed;
    list_remove(&duplex->timed_link);
    duplex->due_us = due_us;
    struct list *place = timed->previous;
    while (place != timed && CONTAINER_OF(place, struct duplex, timed_link)->due_us > due_us) {
        place = place->previous;
    }
    list_insert_after(place, &duplex->timed_link);
    loop_set_alarm(duplex->loop, due_us);
}

void duplex_recount(struct duplex *duplex)
{
    session_hold(&duplex->session, duplex->outbox.size_bytes,
                 OPEN_CALL_BYTES + duplex->kept_bytes + duplex->sending_bytes);
}

void duplex_send(struct duplex *duplex, const ProtobufCMessage *message)
{
    struct buffer *encoded = &duplex->loop->encoded;
    char *place = buffer_extend(encoded, protobuf_c_message_get_packed_size(message));
    memory_require(place != NULL);
    protobuf_c_message_pack(message, (uint8_t *)place);
    memory_require(outbox_add_apart(&duplex->outbox, buffer_text(encoded)));
    buffer_clear(encoded);
}

void duplex_end(struct duplex *duplex, struct carpool_outcome outcome)
{
    duplex->reads_done = true;
    if (duplex->ending.code == GRPC_STATUS_OK && !duplex->has_ended) {
        ending_set(&duplex->ending, &outcome);
    }
}

void duplex_end_unavailable(struct duplex *duplex)
{
    duplex_end(duplex, outcome_of(CARPOOL_UNAVAILABLE, "the server is stopping"));
}

void *duplex_unpack(struct duplex *duplex, const ProtobufCMessageDescriptor *descriptor,
                    struct carpool_text message)
{
    if (message.size > SMALL_MESSAGE_BYTES) {
        return NULL;
    }
    return protobuf_arena_unpack(&duplex->loop->arena, descriptor, message, SMALL_UNPACKED_BYTES);
}

static void take_message(struct duplex *duplex)
{
    struct carpool_text message;
    struct carpool_outcome outcome = message_open(duplex->loop, duplex->receiving, &message);
    if (outcome.status == CARPOOL_OK) {
        outcome = duplex->method->take(duplex, message);
        protobuf_arena_clear(&duplex->loop->arena);
    }
    if (outcome.status != CARPOOL_OK) {
        duplex_end(duplex, outcome);
    }
}

static void on_received(struct completion *completion, bool ok)
{
    struct duplex *duplex = CONTAINER_OF(completion, struct duplex, received);
    sockets_note_arrival(duplex->port, duplex->receiving);
    if (!ok || duplex->receiving == NULL) {
        duplex->reads_done = true;
    } else if (!duplex->reads_done && !duplex->gone) {
        take_message(duplex);
    }
    message_close(duplex->loop, duplex->receiving);
    duplex->receiving = NULL;
    duplex->is_receiving = false;
    duplex_touch(duplex);
}

/* A failed write is followed by `closed`. */
static void on_sent(struct completion *completion, [[maybe_unused]] bool ok)
{
    struct duplex *duplex = CONTAINER_OF(completion, struct duplex, sent);
    grpc_byte_buffer_destroy(duplex->sending);
    duplex->sending = NULL;
    duplex->sending_bytes = 0;
    duplex->is_sending = false;
    list_remove(&duplex->write.link);
    duplex_touch(duplex);
}

static void on_closed(struct completion *completion, [[maybe_unused]] bool ok)
{
    struct duplex *duplex = CONTAINER_OF(completion, struct duplex, closed);
    duplex->gone = true;
    duplex->is_closed = true;
    duplex_touch(duplex);
}

static void start_sending(struct duplex *duplex, grpc_op op)
{
    duplex->is_sending = true;
    loop_note_write(duplex->loop, &duplex->write, duplex->rpc);
    link_start(duplex->rpc, &op, 1, &duplex->sent);
}

static void greet(struct duplex *duplex)
{
    duplex->greeting.key = grpc_slice_from_static_string(LINK_VERSION_HEADER);
    duplex->greeting.value = grpc_slice_from_static_string(CARPOOL_VERSION);
    start_sending(duplex,
                  (grpc_op){
                      .op = GRPC_OP_SEND_INITIAL_METADATA,
                      .data.send_initial_metadata = {.count = 1, .metadata = &duplex->greeting},
                  });
    const grpc_op watch = {
        .op = GRPC_OP_RECV_CLOSE_ON_SERVER,
        .data.recv_close_on_server.cancelled = &duplex->cancelled,
    };
    link_start(duplex->rpc, &watch, 1, &duplex->closed);
}

static void choose_method(struct duplex *duplex)
{
    static const struct duplex_method unknown = {0};
    for (size_t i = 0; i < COUNT_OF(METHODS); i++) {
        if (text_is(link_text(&duplex->details.method), METHODS[i]->path)) {
            duplex->method = METHODS[i];
            duplex->state = METHODS[i]->state_bytes ? memory_new(1, METHODS[i]->state_bytes) : NULL;
            return;
        }
    }
    duplex->method = &unknown;
    duplex->reads_done = true;
    duplex->ending.code = GRPC_STATUS_UNIMPLEMENTED;
    duplex->ending.details = grpc_slice_from_static_string("no such method; see carpool.proto");
}

static void await_call(struct loop *loop);

static void on_arrived(struct completion *completion, bool ok)
{
    struct duplex *duplex = CONTAINER_OF(completion, struct duplex, arrived);
    struct loop *loop = duplex->loop;
    loop->awaited_count--;
    if (!ok) {
        free(duplex);
        return;
    }
    loop->open_count++;
    if (!loop->stopping) {
        await_call(loop);
    }
    duplex->deadline = duplex->details.deadline;
    outbox_init(&duplex->outbox);
    session_init(&duplex->session, &loop->quota);
    list_init(&duplex->touched_link);
    list_init(&duplex->timed_link);
    list_append(&loop->duplexes, &duplex->link);
    duplex->port = sockets_port_of(duplex->rpc);
    duplex->is_admitted = sockets_is_admitted(duplex->port);
    sockets_note_arrival(duplex->port, NULL);
    choose_method(duplex);
    if (quota_used_bytes(&loop->quota) >= QUOTA_SPENT_BYTES) {
        duplex_end(duplex, session_refusal());
    }
    greet(duplex);
    duplex_touch(duplex);
}

static void await_call(struct loop *loop)
{
    struct duplex *duplex = memory_new(1, sizeof *duplex);
    duplex->loop = loop;
    duplex->arrived.done = on_arrived;
    duplex->received.done = on_received;
    duplex->sent.done = on_sent;
    duplex->closed.done = on_closed;
    loop->awaited_count++;
    const grpc_call_error error =
        grpc_server_request_call(loop->server, &duplex->rpc, &duplex->details, &duplex->headers,
                                 loop->queue, loop->queue, &duplex->arrived);
    assert(error == GRPC_CALL_OK);
}

void duplex_serve(struct loop *loop)
{
    for (unsigned i = 0; i < AWAITED_COUNT; i++) {
        await_call(loop);
    }
}

static void free_duplex(struct duplex *duplex)
{
    duplex->loop->open_count--;
    session_hold(&duplex->session, 0, 0);
    list_remove(&duplex->link);
    list_remove(&duplex->timed_link);
    grpc_slice_unref(duplex->ending.details);
    grpc_metadata_array_destroy(&duplex->headers);
    grpc_call_details_destroy(&duplex->details);
    grpc_call_unref(duplex->rpc);
    free(duplex->state);
    free(duplex);
}

static void send_next(struct duplex *duplex)
{
    duplex->sending = outbox_take(&duplex->outbox);
    if (duplex->sending != NULL) {
        duplex->sending_bytes = grpc_byte_buffer_length(duplex->sending);
        start_sending(
            duplex, (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {duplex->sending}});
    } else if (duplex->reads_done && !duplex->busy && !duplex->has_ended) {
        duplex->has_ended = true;
        start_sending(duplex, ending_op(&duplex->ending));
    }
}

static void advance(struct duplex *duplex)
{
    if (duplex->method->advance != NULL && !duplex->has_ended) {
        duplex->method->advance(duplex);
    } else if (duplex->loop->stopping) {
        duplex_end_unavailable(duplex);
    }
    if (duplex->gone) {
        outbox_clear(&duplex->outbox);
        duplex_recount(duplex);
        if (duplex->is_closed && !duplex->busy && !duplex->is_receiving && !duplex->is_sending) {
            free_duplex(duplex);
        }
        return;
    }
    if (!duplex->is_sending) {
        send_next(duplex);
    }
    duplex_recount(duplex);
    if (!duplex->is_receiving && !duplex->reads_done && !duplex->paused &&
        !session_is_paused(&duplex->session)) {
        duplex->is_receiving = true;
        link_start_receive(duplex->rpc, &duplex->receiving, &duplex->received);
    }
}

static void touch_due(struct loop *loop)
{
    LIST_EACH (link, &loop->timed) {
        struct duplex *duplex = CONTAINER_OF(link, struct duplex, timed_link);
        if (loop->now_us < duplex->due_us) {
            loop_set_alarm(loop, duplex->due_us);
            return;
        }
        list_remove(link);
        duplex_touch(duplex);
    }
}

void duplex_advance_all(struct loop *loop)
{
    touch_due(loop);
    LIST_EACH (link, &loop->touched) {
        list_remove(link);
        advance(CONTAINER_OF(link, struct duplex, touched_link));
    }
}
