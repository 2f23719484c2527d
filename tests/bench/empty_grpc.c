/* The yardstick for unary calls: a gRPC core server that answers carpool.v1.Carpool/Query with the
 * request's own bytes. One thread, as the gRPC door has, with every optional filter off, calls
 * posted ahead with their payload, and one batch for each reply. Runs until it is killed. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"
#include "proto/grpc/link.h"

enum {
    SLOT_COUNT = 1024,
};

struct slot {
    grpc_call *call;
    gpr_timespec deadline;
    grpc_metadata_array headers;
    grpc_byte_buffer *payload;
    int cancelled;
    bool replying;
};

struct echo {
    grpc_server *server;
    grpc_completion_queue *queue;
    void *method;
};

static void await_call(const struct echo *echo, struct slot *slot)
{
    slot->replying = false;
    slot->payload = NULL;
    slot->headers.count = 0;
    const grpc_call_error error = grpc_server_request_registered_call(
        echo->server, echo->method, &slot->call, &slot->deadline, &slot->headers, &slot->payload,
        echo->queue, echo->queue, slot);
    assert(error == GRPC_CALL_OK);
}

static void reply(struct slot *slot)
{
    const grpc_op ops[] = {
        {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&slot->cancelled}},
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {slot->payload}},
    };
    slot->replying = true;
    link_start(slot->call, ops, COUNT_OF(ops) - (slot->payload == NULL), slot);
}

static void advance(const struct echo *echo, struct slot *slot)
{
    if (!slot->replying) {
        reply(slot);
        return;
    }
    grpc_byte_buffer_destroy(slot->payload);
    grpc_call_unref(slot->call);
    await_call(echo, slot);
}

/* The port, or 0. */
static int start(struct echo *echo, const char *address)
{
    grpc_arg options[] = {
        LINK_OPTION(GRPC_ARG_MINIMAL_STACK, 1),
        LINK_OPTION(GRPC_ARG_ENABLE_CHANNELZ, 0),
        LINK_OPTION(GRPC_ARG_ALLOW_REUSEPORT, 0),
    };
    grpc_init();
    echo->server = grpc_server_create(&(grpc_channel_args){COUNT_OF(options), options}, NULL);
    echo->queue = grpc_completion_queue_create_for_next(NULL);
    echo->method = grpc_server_register_method(echo->server, "/carpool.v1.Carpool/Query", NULL,
                                               GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
    grpc_server_register_completion_queue(echo->server, echo->queue, NULL);
    grpc_server_credentials *plain = grpc_insecure_server_credentials_create();
    const int port = grpc_server_add_http2_port(echo->server, address, plain);
    grpc_server_credentials_release(plain);
    grpc_server_start(echo->server);
    return port;
}

int main(int argc, char **argv)
{
    static struct slot slots[SLOT_COUNT];
    static struct echo echo;
    const char *colon = argc == 2 ? strrchr(argv[1], ':') : NULL;
    if (colon == NULL) {
        (void)fputs("usage: empty_grpc HOST:PORT\n", stderr);
        return 2;
    }
    const int port = start(&echo, argv[1]);
    if (port == 0) {
        (void)fprintf(stderr, "cannot listen on %s\n", argv[1]);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        await_call(&echo, &slots[i]);
    }
    (void)fprintf(stderr, "gRPC listens on %.*s:%d\n", (int)(colon - argv[1]), argv[1], port);
    for (;;) {
        const gpr_timespec forever = gpr_inf_future(GPR_CLOCK_MONOTONIC);
        advance(&echo, grpc_completion_queue_next(echo.queue, forever, NULL).tag);
    }
}
