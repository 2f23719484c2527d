/* One Carpool/Stream call. A completion queue has no descriptor, so a thread of the transport's own
 * waits on it, turns answers into records and rings an eventfd. The caller's thread starts its own
 * writes, so a request does not wait for that thread to wake. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "client/c/transport/grpc_channel.h"
#include "client/c/transport/transport.h"
#include "proto/base/text.h"
#include "proto/grpc/link.h"
#include "proto/protobuf/read.h"
#include "proto/protobuf/write.h"

enum {
    MAX_UNSENT_BYTES = 4 << 20,
    MAX_UNREAD_BYTES = 4 << 20,
};

/* Each has at most one batch in flight, whose tag is its place in `busy`. */
enum grpc_step {
    STEP_GREET,
    STEP_SEND,
    STEP_RECEIVE,
    STEP_AWAIT_END,
    STEP_COUNT,
};

struct grpc_transport {
    struct transport transport;
    grpc_channel *channel;
    grpc_completion_queue *queue;
    grpc_call *call;
    pthread_t thread;
    bool has_thread;

    /* The caller's own. */
    struct buffer request;
    struct buffer answers;      /* a run of records */
    struct carpool_text unread; /* what is left of `answers` */

    /* The queue thread's own. */
    struct protobuf_arena arena;
    struct buffer joined;
    struct buffer decoded;

    /* Each belongs to the batch in flight. */
    grpc_byte_buffer *sending;
    grpc_byte_buffer *receiving;
    grpc_metadata token; /* its value is empty without one */
    grpc_metadata_array headers;
    grpc_metadata_array trailers;
    grpc_status_code status;
    grpc_slice details;

    pthread_mutex_t lock; /* for the rest; never held across a call into gRPC's transport */
    struct outbox outbox;
    struct buffer inbox; /* a run of records */
    bool busy[STEP_COUNT];
    bool greeted;
    enum protobuf_notice notice;
    bool sends_done; /* we have half-closed, or a write has failed */
    bool answers_done;
    bool wants_room;
    bool rung;                  /* the descriptor is readable, or about to be */
    enum transport_state shown; /* the state that the caller has seen */
};

static struct grpc_transport *self_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct grpc_transport, transport);
}

/* Ends the call; `why` becomes the transport's error. */
static void give_up(struct grpc_transport *self, const char *why)
{
    grpc_call_cancel_with_status(self->call, GRPC_STATUS_INTERNAL, why, NULL);
}

/* These three need the lock. */

static bool has_ended(const struct grpc_transport *self)
{
    return !self->busy[STEP_GREET] && !self->busy[STEP_SEND] && !self->busy[STEP_RECEIVE] &&
           !self->busy[STEP_AWAIT_END];
}

static enum transport_state connection_state(const struct grpc_transport *self)
{
    if (has_ended(self)) {
        return TRANSPORT_BROKEN;
    }
    if (!self->greeted) {
        return TRANSPORT_CONNECTING;
    }
    if (self->notice == PROTOBUF_STOPPING) {
        return TRANSPORT_DRAINING;
    }
    return self->notice == PROTOBUF_AGED ? TRANSPORT_AGED : TRANSPORT_OPEN;
}

static bool has_news(const struct grpc_transport *self)
{
    return self->inbox.size > 0 || connection_state(self) != self->shown ||
           (self->wants_room && self->outbox.size_bytes < MAX_UNSENT_BYTES);
}

/* Either thread. */

static void send_next(struct grpc_transport *self)
{
    pthread_mutex_lock(&self->lock);
    /* Until the caller has seen DRAINING it may still send. */
    const bool is_last = self->shown == TRANSPORT_DRAINING;
    const bool starts = self->busy[STEP_AWAIT_END] && !self->busy[STEP_SEND] && !self->sends_done &&
                        (self->outbox.size_bytes > 0 || is_last);
    if (starts) {
        self->busy[STEP_SEND] = true;
        self->sending = outbox_take(&self->outbox);
        self->sends_done = self->sending == NULL;
    }
    pthread_mutex_unlock(&self->lock);

    if (starts && self->sending != NULL) {
        link_start_send(self->call, self->sending, &self->busy[STEP_SEND]);
    } else if (starts) {
        const grpc_op half_close = {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
        link_start(self->call, &half_close, 1, &self->busy[STEP_SEND]);
    }
}

static void receive_next(struct grpc_transport *self)
{
    pthread_mutex_lock(&self->lock);
    const bool starts = self->busy[STEP_AWAIT_END] && !self->busy[STEP_RECEIVE] &&
                        !self->answers_done && self->inbox.size < MAX_UNREAD_BYTES;
    self->busy[STEP_RECEIVE] = self->busy[STEP_RECEIVE] || starts;
    pthread_mutex_unlock(&self->lock);

    if (starts) {
        link_start_receive(self->call, &self->receiving, &self->busy[STEP_RECEIVE]);
    }
}

static void deliver(struct grpc_transport *self, const struct buffer *records)
{
    pthread_mutex_lock(&self->lock);
    const bool fits = !records->failed && buffer_grow(&self->inbox, records->size);
    if (fits) {
        buffer_append(&self->inbox, records->data, records->size);
    }
    pthread_mutex_unlock(&self->lock);
    if (!fits) {
        give_up(self, "out of memory");
    }
}

/* The queue's thread. */

static enum protobuf_notice decode(struct grpc_transport *self, grpc_byte_buffer *payload)
{
    enum protobuf_notice notice = PROTOBUF_NO_NOTICE;
    const struct carpool_outcome outcome = protobuf_read_stream_response(
        &self->arena, link_join(payload, &self->joined), &self->decoded, &notice);
    if (self->joined.failed) {
        give_up(self, "out of memory");
    } else if (outcome.status != CARPOOL_OK) {
        give_up(self, "the server sent an answer that this client cannot read");
    } else {
        deliver(self, &self->decoded);
    }
    buffer_clear(&self->joined);
    buffer_clear(&self->decoded);
    return notice;
}

static void finish_greet(struct grpc_transport *self)
{
    /* A refused connection completes this batch too, only without the header. */
    const bool greeted = link_find_header(&self->headers, LINK_VERSION_HEADER).size > 0;
    pthread_mutex_lock(&self->lock);
    self->greeted = greeted;
    pthread_mutex_unlock(&self->lock);
}

static void finish_send(struct grpc_transport *self, bool ok)
{
    grpc_byte_buffer_destroy(self->sending);
    pthread_mutex_lock(&self->lock);
    self->sends_done = self->sends_done || !ok;
    pthread_mutex_unlock(&self->lock);
}

static void finish_receive(struct grpc_transport *self)
{
    const bool is_end = self->receiving == NULL;
    const enum protobuf_notice notice = is_end ? PROTOBUF_NO_NOTICE : decode(self, self->receiving);
    grpc_byte_buffer_destroy(self->receiving);
    self->receiving = NULL;

    pthread_mutex_lock(&self->lock);
    self->answers_done = is_end;
    self->notice = notice > self->notice ? notice : self->notice;
    pthread_mutex_unlock(&self->lock);
}

static void finish(struct grpc_transport *self, enum grpc_step step, bool ok)
{
    if (step == STEP_GREET) {
        finish_greet(self);
    } else if (step == STEP_SEND) {
        finish_send(self, ok);
    } else if (step == STEP_RECEIVE) {
        finish_receive(self);
    }
    pthread_mutex_lock(&self->lock);
    self->busy[step] = false;
    pthread_mutex_unlock(&self->lock);

    if (step == STEP_SEND) {
        send_next(self);
    } else if (step == STEP_RECEIVE) {
        receive_next(self);
    }
}

/* False once the call has ended. */
static bool tell_caller(struct grpc_transport *self)
{
    pthread_mutex_lock(&self->lock);
    const bool rings = !self->rung && has_news(self);
    const bool goes_on = !has_ended(self);
    self->rung = self->rung || rings;
    pthread_mutex_unlock(&self->lock);
    if (rings) {
        eventfd_write(self->transport.descriptor, 1);
    }
    return goes_on;
}

static void *poll_queue(void *context)
{
    struct grpc_transport *self = context;
    do {
        const grpc_event event =
            grpc_completion_queue_next(self->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        finish(self, (enum grpc_step)((bool *)event.tag - self->busy), event.success != 0);
    } while (tell_caller(self));
    return NULL;
}

/* The caller's thread. */

/* Answers a request here, since sending it would end the stream for all the others. */
static void refuse(struct grpc_transport *self, struct carpool_text record,
                   enum carpool_status status, const char *message)
{
    struct request request;
    const bool readable = request_read(record, &request);
    struct buffer run = {0};
    const size_t start = wire_begin_text(&run);
    answer_put_failure(&run, request.tag, status, readable ? message : "the record is broken");
    wire_end_text(&run, start);
    deliver(self, &run);
    buffer_free(&run);
}

static bool enqueue(struct grpc_transport *self)
{
    pthread_mutex_lock(&self->lock);
    const bool has_room = self->outbox.size_bytes < MAX_UNSENT_BYTES;
    const bool taken = has_room && outbox_add(&self->outbox, buffer_text(&self->request));
    self->wants_room = !has_room;
    pthread_mutex_unlock(&self->lock);
    if (has_room && !taken) {
        give_up(self, "out of memory");
    }
    return taken;
}

static bool send_record(struct transport *transport, struct carpool_text record)
{
    struct grpc_transport *self = self_of(transport);
    bool taken = true;
    if (!protobuf_write_stream_request(&self->request, record)) {
        refuse(self, record, CARPOOL_INVALID,
               "the items do not suit the kind of call, or a version, delay, partition or count "
               "has the wrong type");
    } else if (self->request.failed) {
        refuse(self, record, CARPOOL_OVERLOADED, "the client ran out of memory");
    } else if (self->request.size > CARPOOL_MAX_REQUEST_BYTES) {
        refuse(self, record, CARPOOL_TOO_LARGE, "the request is larger than 16 MiB; split it");
    } else {
        taken = enqueue(self);
    }
    buffer_clear(&self->request);
    return taken;
}

static void flush(struct transport *transport)
{
    send_next(self_of(transport));
}

static void take_inbox(struct grpc_transport *self)
{
    buffer_clear(&self->answers);
    pthread_mutex_lock(&self->lock);
    const struct buffer arrived = self->inbox;
    self->inbox = self->answers;
    pthread_mutex_unlock(&self->lock);

    self->answers = arrived;
    self->unread = buffer_text(&arrived);
    if (arrived.size >= MAX_UNREAD_BYTES) {
        receive_next(self);
    }
}

static void explain_end(struct grpc_transport *self)
{
    const struct carpool_text details = link_text(&self->details);
    (void)snprintf(self->transport.error, sizeof self->transport.error, "%.*s%s",
                   TEXT_ARGS(details.size > 0 ? details : text_of("the server ended the stream")),
                   self->greeted ? "" : channel_hint_for(details));
}

static void update_state(struct grpc_transport *self)
{
    pthread_mutex_lock(&self->lock);
    const enum transport_state state = connection_state(self);
    const bool has_answers = self->unread.size > 0 || self->inbox.size > 0;
    const bool changes = state != self->shown && !(state == TRANSPORT_BROKEN && has_answers);
    self->shown = changes ? state : self->shown;
    pthread_mutex_unlock(&self->lock);

    if (!changes || self->transport.state == TRANSPORT_BROKEN) {
        return;
    }
    self->transport.state = state;
    if (state == TRANSPORT_BROKEN) {
        explain_end(self);
    } else if (state == TRANSPORT_DRAINING) {
        send_next(self);
    }
}

static bool receive(struct transport *transport, struct carpool_text *record)
{
    struct grpc_transport *self = self_of(transport);
    if (self->unread.size == 0) {
        take_inbox(self);
    }
    if (wire_take_text(&self->unread, record)) {
        return true;
    }
    update_state(self);
    return false;
}

static bool may_sleep(struct transport *transport)
{
    struct grpc_transport *self = self_of(transport);
    pthread_mutex_lock(&self->lock);
    const bool news = has_news(self);
    self->wants_room = self->wants_room && self->outbox.size_bytes >= MAX_UNSENT_BYTES;
    pthread_mutex_unlock(&self->lock);
    if (news) {
        update_state(self);
    }
    return !news && self->unread.size == 0;
}

static void wake(struct transport *transport)
{
    struct grpc_transport *self = self_of(transport);
    eventfd_t count = 0;
    eventfd_read(transport->descriptor, &count);
    pthread_mutex_lock(&self->lock);
    self->rung = false;
    pthread_mutex_unlock(&self->lock);
    update_state(self);
}

static void end_call(struct grpc_transport *self)
{
    grpc_call_cancel(self->call, NULL);
    if (self->has_thread) {
        pthread_join(self->thread, NULL);
    }
    grpc_metadata_array_destroy(&self->headers);
    grpc_metadata_array_destroy(&self->trailers);
    grpc_slice_unref(self->details);
    grpc_call_unref(self->call);
    grpc_channel_destroy(self->channel);
    link_free_queue(self->queue);
}

static void close_transport(struct transport *transport)
{
    struct grpc_transport *self = self_of(transport);
    if (self->call != NULL) {
        end_call(self);
    }
    grpc_slice_unref(self->token.value);
    if (transport->descriptor >= 0) {
        close(transport->descriptor);
    }
    outbox_clear(&self->outbox);
    protobuf_arena_free(&self->arena);
    buffer_free(&self->request);
    buffer_free(&self->answers);
    buffer_free(&self->joined);
    buffer_free(&self->decoded);
    buffer_free(&self->inbox);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static const struct transport_ops OPS = {
    .send = send_record,
    .flush = flush,
    .receive = receive,
    .may_sleep = may_sleep,
    .wake = wake,
    .close = close_transport,
};

static void set_token(struct grpc_transport *self, const char *token)
{
    buffer_printf(&self->request, "Bearer %s", token);
    self->token.key = grpc_slice_from_static_string(LINK_TOKEN_HEADER);
    self->token.value = grpc_slice_from_copied_string(buffer_string(&self->request));
    buffer_clear(&self->request);
}

static void *run_call(void *context)
{
    struct grpc_transport *self = context;
    const size_t token_count = link_text(&self->token.value).size > 0 ? 1 : 0;
    const grpc_op greet[] = {
        {
            .op = GRPC_OP_SEND_INITIAL_METADATA,
            .data.send_initial_metadata = {.count = token_count, .metadata = &self->token},
        },
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&self->headers}},
    };
    const grpc_op await_end = {
        .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&self->trailers, &self->status, &self->details, NULL},
    };
    link_start(self->call, greet, COUNT_OF(greet), &self->busy[STEP_GREET]);
    link_start(self->call, &await_end, 1, &self->busy[STEP_AWAIT_END]);
    receive_next(self);
    return poll_queue(self);
}

static void begin_call(struct grpc_transport *self, const struct endpoint *endpoint)
{
    self->channel = channel_open_grpc(endpoint, &self->transport);
    if (self->channel == NULL) {
        self->transport.state = self->shown = TRANSPORT_BROKEN;
        return;
    }
    if (endpoint->token != NULL) {
        set_token(self, endpoint->token);
    }
    self->queue = grpc_completion_queue_create_for_next(NULL);
    self->call =
        grpc_channel_create_call(self->channel, NULL, GRPC_PROPAGATE_DEFAULTS, self->queue,
                                 grpc_slice_from_static_string("/carpool.v1.Carpool/Stream"), NULL,
                                 gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    self->busy[STEP_GREET] = true;
    self->busy[STEP_AWAIT_END] = true;
    self->transport.descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    self->has_thread =
        self->transport.descriptor >= 0 && pthread_create(&self->thread, NULL, run_call, self) == 0;
    if (!self->has_thread) {
        memset(self->busy, 0, sizeof self->busy);
        self->details = grpc_slice_from_static_string("no descriptor or thread is to be had");
        update_state(self);
    }
}

struct transport *transport_grpc_connect(const struct endpoint *endpoint)
{
    struct grpc_transport *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return NULL;
    }
    self->transport =
        (struct transport){.ops = &OPS, .state = TRANSPORT_CONNECTING, .descriptor = -1};
    pthread_mutex_init(&self->lock, NULL);
    outbox_init(&self->outbox);

    /* The threads started here must not take the program's signals. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    begin_call(self, endpoint);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return &self->transport;
}
