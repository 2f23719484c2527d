#include "server/front/grpc/unary.h"

#include <assert.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/protobuf/kinds.h"
#include "server/base/memory.h"
#include "server/front/grpc/message.h"
#include "server/front/grpc/sockets.h"
#include "server/front/local_users.h"

enum {
    /* Watching takes a batch of its own, and most calls are answered long before this. */
    WATCH_AFTER_US = 10 * 1000,
    /* For the calls to one pipeline together. */
    ALLOWANCE_BYTES = 2 << 20,
    /* Calls posted ahead for each method. Further ones wait inside gRPC. */
    AWAITED_BUSY_COUNT = 512,
    AWAITED_COUNT = 32,
};

#define PATH(kind, method, ...) [CARPOOL_##kind] = "/carpool.v1.Carpool/" method,

static const char *const PATHS[CARPOOL_KIND_COUNT] = {PROTOBUF_KINDS(PATH)};

struct unary {
    struct loop *loop;
    enum carpool_kind kind;

    struct completion arrived;
    struct completion closed;
    struct completion replied;
    unsigned batch_count; /* of those last two, in flight */
    bool watched;
    int cancelled;

    grpc_call *rpc;
    uint16_t port; /* the caller's */
    gpr_timespec deadline;
    grpc_metadata_array headers;
    grpc_byte_buffer *payload; /* the request, and later the reply */
    struct ending ending;

    struct call_owner owner;
    struct call *call; /* while the engine has it */
    struct list unwatched_link;
    int64_t arrived_us;
    struct session *session; /* shared with the other calls to its pipeline */
    size_t held_bytes;       /* besides `call` */
    struct pending_write write;
};

static void hold(struct unary *unary, size_t size_bytes)
{
    struct session *session = unary->session;
    const size_t others_bytes = session->held_bytes - session->call_bytes - unary->held_bytes;
    session_hold(session, 0, others_bytes + size_bytes);
    unary->held_bytes = size_bytes;
}

static void end_batch(struct unary *unary)
{
    unary->batch_count--;
    if (unary->batch_count > 0 || unary->call != NULL) {
        return;
    }
    unary->loop->open_count--;
    hold(unary, 0);
    grpc_byte_buffer_destroy(unary->payload);
    grpc_metadata_array_destroy(&unary->headers);
    grpc_slice_unref(unary->ending.details);
    grpc_call_unref(unary->rpc);
    free(unary);
}

static void on_replied(struct completion *completion, [[maybe_unused]] bool ok)
{
    struct unary *unary = CONTAINER_OF(completion, struct unary, replied);
    list_remove(&unary->write.link);
    end_batch(unary);
}

static void on_closed(struct completion *completion, [[maybe_unused]] bool ok)
{
    struct unary *unary = CONTAINER_OF(completion, struct unary, closed);
    if (unary->call != NULL) {
        handover_cancel(unary->loop->handover, unary->call);
    }
    end_batch(unary);
}

static grpc_op watch_op(struct unary *unary)
{
    unary->watched = true;
    return (grpc_op){
        .op = GRPC_OP_RECV_CLOSE_ON_SERVER,
        .data.recv_close_on_server.cancelled = &unary->cancelled,
    };
}

static void reply(struct unary *unary, struct carpool_outcome outcome)
{
    ending_set(&unary->ending, &outcome);
    grpc_op ops[4] = {{.op = GRPC_OP_SEND_INITIAL_METADATA}, ending_op(&unary->ending)};
    size_t count = 2;
    if (unary->payload != NULL) {
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {unary->payload}};
    }
    if (!unary->watched) {
        ops[count++] = watch_op(unary);
    }
    unary->batch_count++;
    loop_note_write(unary->loop, &unary->write, unary->rpc);
    link_start(unary->rpc, ops, count, &unary->replied);
}

static void encode(struct unary *unary, const struct call *call)
{
    struct buffer *encoded = &unary->loop->encoded;
    message_put_answer(call, encoded);
    hold(unary, OPEN_CALL_BYTES + encoded->size);
    grpc_slice slice = grpc_slice_from_copied_buffer(encoded->data, encoded->size);
    unary->payload = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    buffer_clear(encoded);
}

static void on_answered(struct call_owner *owner, struct call *call)
{
    struct unary *unary = CONTAINER_OF(owner, struct unary, owner);
    unary->call = NULL;
    list_remove(&unary->unwatched_link);
    session_remove(unary->session, call);
    if (!session_may_keep_answer(unary->session, call, call->answer_bytes)) {
        session_shrink_answer(call);
    }
    const struct carpool_outcome outcome = call_read_answer(call).answer.outcome;
    if (outcome.status == CARPOOL_OK) {
        encode(unary, call);
    }
    corks_note_reply(&unary->loop->corks, unary->port);
    reply(unary, outcome);
    call_free(call);
}

/* Into `loop->records`. */
static struct carpool_outcome translate(struct unary *unary)
{
    struct loop *loop = unary->loop;
    struct carpool_text message = {0};
    struct carpool_outcome outcome = sockets_is_admitted(unary->port)
                                         ? message_open(loop, unary->payload, &message)
                                         : local_users_denial();
    if (outcome.status == CARPOOL_OK) {
        const struct protobuf_envelope envelope =
            message_envelope(loop, unary->deadline, &unary->headers);
        outcome =
            protobuf_read_request(&loop->arena, unary->kind, message, &envelope, &loop->records);
        memory_require(!loop->records.failed);
    }
    message_close(loop, unary->payload);
    unary->payload = NULL;
    return outcome;
}

static void submit(struct unary *unary, struct call *call)
{
    struct loop *loop = unary->loop;
    const struct carpool_text name = call->request.pipeline;
    unary->session = &loop->unary_sessions[XXH3_64bits(name.data, name.size) % UNARY_SESSION_COUNT];
    hold(unary, OPEN_CALL_BYTES);
    if (!session_admit(unary->session, call)) {
        hold(unary, 0);
        reply(unary, call->outcome);
        call_free(call);
        return;
    }
    call->context = &unary->owner;
    call->credential = message_credential(&unary->headers);
    unary->call = call;
    unary->arrived_us = loop->now_us;
    list_append(&loop->unwatched, &unary->unwatched_link);
    handover_submit(loop->handover, call);
}

static void await_call(struct loop *loop, enum carpool_kind kind);

static void on_arrived(struct completion *completion, bool ok)
{
    struct unary *unary = CONTAINER_OF(completion, struct unary, arrived);
    struct loop *loop = unary->loop;
    loop->awaited_count--;
    if (!ok) {
        free(unary);
        return;
    }
    loop->open_count++;
    if (!loop->stopping) {
        await_call(loop, unary->kind);
    }
    unary->port = sockets_port_of(unary->rpc);
    sockets_note_arrival(unary->port, unary->payload);
    const struct carpool_outcome outcome = translate(unary);
    if (outcome.status == CARPOOL_OK) {
        submit(unary, call_new(buffer_text(&loop->records)));
    } else {
        reply(unary, outcome);
    }
    buffer_clear(&loop->records);
}

static void await_call(struct loop *loop, enum carpool_kind kind)
{
    struct unary *unary = memory_resize(NULL, sizeof *unary);
    *unary = (struct unary){
        .loop = loop,
        .kind = kind,
        .session = loop->unary_sessions,
        .arrived = {on_arrived},
        .closed = {on_closed},
        .replied = {on_replied},
        .owner = {on_answered},
    };
    loop->awaited_count++;
    const grpc_call_error error = grpc_server_request_registered_call(
        loop->server, loop->unary_methods[kind], &unary->rpc, &unary->deadline, &unary->headers,
        &unary->payload, loop->queue, loop->queue, &unary->arrived);
    assert(error == GRPC_CALL_OK);
}

void unary_register(struct loop *loop)
{
    for (enum carpool_kind kind = 0; kind < CARPOOL_KIND_COUNT; kind++) {
        loop->unary_methods[kind] = grpc_server_register_method(
            loop->server, PATHS[kind], NULL, GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
    }
}

void unary_serve(struct loop *loop)
{
    for (size_t i = 0; i < UNARY_SESSION_COUNT; i++) {
        session_init(&loop->unary_sessions[i], &loop->quota);
        loop->unary_sessions[i].allowance_bytes = ALLOWANCE_BYTES;
    }
    for (enum carpool_kind kind = 0; kind < CARPOOL_KIND_COUNT; kind++) {
        const bool is_busy = kind == CARPOOL_QUERY || kind == CARPOOL_UPDATE;
        for (unsigned i = 0; i < (is_busy ? AWAITED_BUSY_COUNT : AWAITED_COUNT); i++) {
            await_call(loop, kind);
        }
    }
}

void unary_watch_slow_calls(struct loop *loop)
{
    LIST_EACH (link, &loop->unwatched) {
        struct unary *unary = CONTAINER_OF(link, struct unary, unwatched_link);
        if (loop->now_us < unary->arrived_us + WATCH_AFTER_US) {
            loop_set_alarm(loop, unary->arrived_us + WATCH_AFTER_US);
            return;
        }
        list_remove(link);
        const grpc_op watch = watch_op(unary);
        unary->batch_count++;
        link_start(unary->rpc, &watch, 1, &unary->closed);
    }
}
