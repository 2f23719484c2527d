#include "server/front/grpc/door.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/front/grpc/duplex.h"
#include "server/front/grpc/security.h"
#include "server/front/grpc/sockets.h"
#include "server/front/grpc/unary.h"
#include "server/front/local_users.h"
#include "server/log/log.h"

enum {
    MAX_EVENTS_PER_TURN = 256,
    /* The last resort, behind quota.h and sockets.h: past it, gRPC resets its oldest calls. */
    LIBRARY_BYTES = 768 << 20,
    /* What a caller may send ahead on a stream that is not being read. */
    WINDOW_BYTES = 128 << 10,
    /* Newer releases cancel calls, with no word on their fate, once 1,000 wait to be taken. */
    MAX_UNTAKEN_CALLS = 65536,
    HANDSHAKE_MS = 10 * 1000,
    /* After the last call, how long clients have to read its end and hang up by themselves. */
    LINGER_US = 500 * 1000,
    STOPPING_TURN_US = 20 * 1000,
};

struct grpc_door {
    struct loop loop;
    struct security security;
    struct local_users users;
    pthread_t thread;

    /* A completion queue has no descriptor, but an empty batch on any call wakes it at once. */
    grpc_channel *bell_channel;
    grpc_call *bell;
    struct completion rung;

    /* The door's thread's own. */
    struct completion shut_down;
    bool is_shut_down;
    bool has_finished;
    bool has_cancelled;
    int64_t last_open_us;
};

/* Any thread. */

static void ring(void *context)
{
    struct grpc_door *door = context;
    link_start(door->bell, NULL, 0, &door->rung);
}

/* The door's thread. */

static void on_rung([[maybe_unused]] struct completion *completion, [[maybe_unused]] bool ok)
{
}

static void on_shut_down(struct completion *completion, [[maybe_unused]] bool ok)
{
    CONTAINER_OF(completion, struct grpc_door, shut_down)->is_shut_down = true;
}

static gpr_timespec alarm_time(const struct loop *loop)
{
    return loop->alarm_us == INT64_MAX ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
                                       : gpr_time_from_micros(loop->alarm_us, GPR_CLOCK_MONOTONIC);
}

static void take_events(struct loop *loop)
{
    grpc_event event = grpc_completion_queue_next(loop->queue, alarm_time(loop), NULL);
    loop->now_us = microseconds_of(gpr_now(GPR_CLOCK_MONOTONIC));
    loop->alarm_us = INT64_MAX;
    for (unsigned count = 1; event.type == GRPC_OP_COMPLETE; count++) {
        struct completion *completion = event.tag;
        completion->done(completion, event.success != 0);
        if (count == MAX_EVENTS_PER_TURN) {
            return;
        }
        event = grpc_completion_queue_next(loop->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), NULL);
    }
}

static void take_answers(struct loop *loop)
{
    for (struct call *call; (call = handover_collect(loop->handover)) != NULL;) {
        struct call_owner *owner = call->context;
        owner->answered(owner, call);
    }
    corks_release(&loop->corks);
}

static void cancel_stalled_readers(struct loop *loop)
{
    if (quota_used_bytes(&loop->quota) < QUOTA_SHORT_BYTES) {
        return;
    }
    LIST_EACH (link, &loop->writes) {
        const struct pending_write *write = CONTAINER_OF(link, struct pending_write, link);
        if (loop->now_us < write->started_us + QUOTA_STALLED_US) {
            return;
        }
        list_remove(link);
        log_warn("gRPC is short of memory, and ends a call whose answers are not being read");
        grpc_call_cancel(write->rpc, NULL);
    }
}

static void begin_stopping(struct grpc_door *door)
{
    struct loop *loop = &door->loop;
    loop->stopping = true;
    loop->stopped_us = loop->now_us;
    door->last_open_us = loop->now_us;
    grpc_server_shutdown_and_notify(loop->server, loop->queue, &door->shut_down);
    LIST_EACH (link, &loop->duplexes) {
        duplex_touch(CONTAINER_OF(link, struct duplex, link));
    }
}

static void continue_stopping(struct grpc_door *door, enum handover_stage stage)
{
    struct loop *loop = &door->loop;
    if (loop->open_count > 0 || loop->awaited_count > 0) {
        door->last_open_us = loop->now_us;
    } else if (!door->has_finished &&
               (door->is_shut_down || loop->now_us >= door->last_open_us + LINGER_US)) {
        door->has_finished = true;
        handover_finish(loop->handover);
    }
    if (!door->has_cancelled && stage == HANDOVER_HALTED) {
        door->has_cancelled = true;
        grpc_server_cancel_all_calls(loop->server);
    }
    loop_set_alarm(loop, loop->now_us + STOPPING_TURN_US);
}

static void turn(struct grpc_door *door)
{
    struct loop *loop = &door->loop;
    take_events(loop);
    const enum handover_stage stage = handover_stage(loop->handover);
    /* The engine can start on these while the replies below are written. */
    handover_flush(loop->handover);
    take_answers(loop);
    if (!loop->stopping && stage != HANDOVER_SERVING) {
        begin_stopping(door);
    }
    unary_watch_slow_calls(loop);
    cancel_stalled_readers(loop);
    loop_set_alarm(loop, sockets_reset_huge_senders(loop->now_us));
    duplex_advance_all(loop);
    handover_flush(loop->handover);
    if (loop->stopping) {
        continue_stopping(door, stage);
    }
}

static void *serve(void *context)
{
    struct grpc_door *door = context;
    pthread_setname_np(pthread_self(), "carpool-grpc");
    unary_serve(&door->loop);
    duplex_serve(&door->loop);
    while (!door->is_shut_down || !door->has_finished) {
        turn(door);
    }
    return NULL;
}

/* The engine's thread. */

/* gRPC takes INT_MAX for never. */
static int age_option(int64_t age_us)
{
    const int64_t age_ms = (age_us + 999) / 1000;
    return age_ms > 0 && age_ms < INT_MAX ? (int)age_ms : INT_MAX;
}

static grpc_server *new_server(int64_t max_age_us)
{
    grpc_resource_quota *quota = grpc_resource_quota_create("carpool");
    grpc_resource_quota_resize(quota, LIBRARY_BYTES);
    grpc_arg options[] = {
        {
            .type = GRPC_ARG_POINTER,
            .key = GRPC_ARG_RESOURCE_QUOTA,
            .value.pointer = {quota, grpc_resource_quota_arg_vtable()},
        },
        LINK_OPTION(GRPC_ARG_MAX_CONCURRENT_STREAMS, 4096),
        LINK_OPTION("grpc.server.max_pending_requests", MAX_UNTAKEN_CALLS),
        LINK_OPTION("grpc.server.max_pending_requests_hard_limit", MAX_UNTAKEN_CALLS),
        /* Or gRPC widens every stream's window to megabytes, which it then has to hold. */
        LINK_OPTION(GRPC_ARG_HTTP2_BDP_PROBE, 0),
        LINK_OPTION(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, WINDOW_BYTES),
        LINK_OPTION(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, HANDSHAKE_MS),
        /* Calls in progress go on for as long as they like; stream.c asks a stream to leave. */
        LINK_OPTION(GRPC_ARG_MAX_CONNECTION_AGE_MS, age_option(max_age_us)),
        /* Or a second server would bind the same port and silently take half the callers. */
        LINK_OPTION(GRPC_ARG_ALLOW_REUSEPORT, 0),
        /* message.c checks the size and decompresses. */
        LINK_OPTION(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
        LINK_OPTION(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0),
        LINK_OPTION(GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0),
        LINK_OPTION(GRPC_ARG_ENABLE_CHANNELZ, 0),
        /* Clients may ping as often as they like, and we notice those that have vanished. */
        LINK_OPTION(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
        LINK_OPTION(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1),
        LINK_OPTION(GRPC_ARG_KEEPALIVE_TIME_MS, 60 * 1000),
        LINK_OPTION(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
    };
    grpc_server *server =
        grpc_server_create(&(grpc_channel_args){COUNT_OF(options), options}, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}

/* The port, or 0 with `*error` set. */
static int listen_on(struct grpc_door *door, const char *address, char **error)
{
    grpc_server_credentials *credentials = security_new_credentials(&door->security);
    const int port = grpc_server_add_http2_port(door->loop.server, address, credentials);
    grpc_server_credentials_release(credentials);
    if (port == 0) {
        *error = memory_printf("gRPC cannot listen on %s: the port is in use, or this is not a "
                               "HOST:PORT of this machine; set listen.grpc to another",
                               address);
    }
    return port;
}

static void init_loop(struct loop *loop, struct engine *engine, int64_t max_age_us)
{
    loop->engine = engine;
    loop->max_age_us = max_age_us;
    loop->server = new_server(max_age_us);
    loop->queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(loop->server, loop->queue, NULL);
    list_init(&loop->unwatched);
    list_init(&loop->duplexes);
    list_init(&loop->touched);
    list_init(&loop->timed);
    list_init(&loop->writes);
}

static void free_door(struct grpc_door *door)
{
    struct loop *loop = &door->loop;
    grpc_server_destroy(loop->server);
    link_free_queue(loop->queue);
    protobuf_arena_free(&loop->arena);
    buffer_free(&loop->joined);
    buffer_free(&loop->inflated);
    buffer_free(&loop->records);
    buffer_free(&loop->encoded);
    certificates_close(door->security.certificates);
    local_users_close(&door->users);
    free(door);
    grpc_shutdown();
}

static void start_thread(struct grpc_door *door)
{
    struct loop *loop = &door->loop;
    door->rung.done = on_rung;
    door->shut_down.done = on_shut_down;
    door->bell_channel = grpc_lame_client_channel_create("bell", GRPC_STATUS_UNAVAILABLE, "a bell");
    door->bell = grpc_channel_create_call(door->bell_channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                          loop->queue, grpc_slice_from_static_string("/bell"), NULL,
                                          gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    loop->handover = handover_open(loop->engine, DOOR_GRPC, ring, door);
    memory_require(pthread_create(&door->thread, NULL, serve, door) == 0);
}

struct grpc_door *grpc_door_open(struct engine *engine, const struct config *config, char **error)
{
    struct certificates *certificates = certificates_open(config, "gRPC", error);
    if (*error != NULL) {
        return NULL;
    }
    /* gRPC's own log is in another format, and has no rate limit. The operator may ask for it. */
    setenv("GRPC_VERBOSITY", "NONE", false);
    grpc_init();

    struct grpc_door *door = memory_new(1, sizeof *door);
    door->security = (struct security){PTHREAD_MUTEX_INITIALIZER, .certificates = certificates};
    init_loop(&door->loop, engine, config->listen.max_connection_age_us);
    unary_register(&door->loop);
    const char *address = config->listen.grpc;
    *error = local_users_open(&door->users, config);
    const int port = *error == NULL ? listen_on(door, address, error) : 0;
    if (port == 0) {
        free_door(door);
        return NULL;
    }
    sockets_open(port, &door->users);
    grpc_server_start(door->loop.server);
    start_thread(door);
    log_info("gRPC listens on %.*s:%d", TEXT_ARGS(config_host_of(address)), port);
    return door;
}

void grpc_door_close(struct grpc_door *door)
{
    pthread_join(door->thread, NULL);
    handover_close(door->loop.handover);
    grpc_call_unref(door->bell);
    grpc_channel_destroy(door->bell_channel);
    sockets_close();
    free_door(door);
}
