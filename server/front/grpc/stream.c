/* Carpool/Stream. A message's requests go to the engine until the session pauses, and the rest wait
 * in a backlog. The next message is read only when that is empty. */
#include <sodium/randombytes.h>

#include "proto/protobuf/write.h"
#include "server/base/memory.h"
#include "server/front/grpc/duplex.h"
#include "server/front/local_users.h"

enum {
    ALLOWANCE_BYTES = 128 << 10,
    MAX_UNSENT_BYTES = 128 << 20,
    /* How long a caller has, once told of the shutdown, to half-close. */
    CLOSING_GRACE_US = 500 * 1000,
};

struct request_stream {
    struct duplex *duplex; /* NULL until the first advance */
    struct call_owner owner;
    struct credential credential;

    struct buffer records;       /* the last message's requests that had to wait, as a run */
    struct carpool_text backlog; /* what is left of them */

    int64_t aged_us;             /* when it is asked to move on; 0: never */
    enum protobuf_notice notice; /* the most urgent that it has been given */
    bool cancelled;
};

/* Queues `loop->encoded`. */
static void post(struct duplex *duplex)
{
    struct buffer *encoded = &duplex->loop->encoded;
    memory_require(!encoded->failed && outbox_add(&duplex->outbox, buffer_text(encoded)));
    buffer_clear(encoded);
    duplex_recount(duplex);
}

/* Frees the call. */
static void post_answer(struct duplex *duplex, struct call *call)
{
    struct buffer *encoded = &duplex->loop->encoded;
    if (!session_may_keep_answer(&duplex->session, call, call->answer_bytes)) {
        session_shrink_answer(call);
    }
    const size_t start = protobuf_begin_stream_answer(encoded, call->request.kind);
    message_put_answer(call, encoded);
    protobuf_end_stream_answer(encoded, start);
    post(duplex);
    call_free(call);
}

static void on_answered(struct call_owner *owner, struct call *call)
{
    struct duplex *duplex = CONTAINER_OF(owner, struct request_stream, owner)->duplex;
    session_remove(&duplex->session, call);
    if (duplex->gone) {
        call_free(call);
    } else {
        post_answer(duplex, call);
    }
    duplex_touch(duplex);
}

/* Takes from the front of `run` until the session pauses. */
static void submit_run(struct request_stream *stream, struct carpool_text *run)
{
    struct duplex *duplex = stream->duplex;
    struct carpool_text record;
    while (!session_is_paused(&duplex->session) && wire_take_text(run, &record)) {
        struct call *call = call_new(record);
        call->context = &stream->owner;
        call->credential = stream->credential;
        if (session_admit(&duplex->session, call)) {
            handover_submit(duplex->loop->handover, call);
        } else {
            post_answer(duplex, call);
        }
    }
}

/* Refusals can be many times the size of their requests. With no memory left even for them, the
 * stream ends, after the answers to all the calls that were admitted. */
static void refuse_run(struct duplex *duplex, struct carpool_text run,
                       struct carpool_outcome outcome)
{
    for (struct carpool_text record; wire_take_text(&run, &record);) {
        if (quota_used_bytes(&duplex->loop->quota) >= QUOTA_SPENT_BYTES &&
            !session_has_room(&duplex->session, 0)) {
            duplex_end(duplex, session_refusal());
            return;
        }
        struct call *call = call_new(record);
        call->outcome = outcome;
        post_answer(duplex, call);
    }
}

static void take_run(struct request_stream *stream, struct carpool_text run)
{
    if (!stream->duplex->is_admitted) {
        refuse_run(stream->duplex, run, local_users_denial());
        return;
    }
    submit_run(stream, &run);
    if (run.size == 0) {
        return;
    }
    if (session_has_room(&stream->duplex->session, run.size)) {
        buffer_append(&stream->records, run.data, run.size);
        memory_require(!stream->records.failed);
        stream->backlog = buffer_text(&stream->records);
        stream->duplex->kept_bytes = run.size;
        duplex_recount(stream->duplex);
    } else {
        refuse_run(stream->duplex, run, session_refusal());
    }
}

static struct carpool_outcome take(struct duplex *duplex, struct carpool_text message)
{
    struct request_stream *stream = duplex->state;
    struct loop *loop = duplex->loop;
    const struct protobuf_envelope envelope =
        message_envelope(loop, duplex->deadline, &duplex->headers);
    struct buffer refusals = {0};
    const struct carpool_outcome outcome =
        protobuf_read_stream_request(&loop->arena, message, &envelope, &loop->records, &refusals);
    memory_require(!loop->records.failed && !refusals.failed);
    refuse_run(duplex, buffer_text(&refusals), outcome_of(CARPOOL_INVALID, PROTOBUF_NO_VALUE));
    take_run(stream, buffer_text(&loop->records));
    buffer_clear(&loop->records);
    buffer_free(&refusals);
    return outcome;
}

static void cancel(struct request_stream *stream)
{
    stream->backlog.size = 0;
    if (stream->cancelled) {
        return;
    }
    stream->cancelled = true;
    LIST_EACH (link, &stream->duplex->session.calls) {
        handover_cancel(stream->duplex->loop->handover, CONTAINER_OF(link, struct call, door_link));
    }
}

static void give_notice(struct request_stream *stream, enum protobuf_notice notice)
{
    if (stream->notice < notice) {
        stream->notice = notice;
        protobuf_write_stream_notice(&stream->duplex->loop->encoded, notice);
        post(stream->duplex);
    }
}

/* Reading goes on for a moment, so that requests already on their way are refused in words and
 * not left in doubt. */
static void wind_down(struct request_stream *stream)
{
    struct duplex *duplex = stream->duplex;
    const int64_t last_us = duplex->loop->stopped_us + CLOSING_GRACE_US;
    give_notice(stream, PROTOBUF_STOPPING);
    if (duplex->reads_done || duplex->loop->now_us >= last_us) {
        duplex_end_unavailable(duplex);
    } else {
        duplex_touch_at(duplex, last_us);
    }
}

static void begin(struct request_stream *stream, struct duplex *duplex)
{
    const struct loop *loop = duplex->loop;
    stream->duplex = duplex;
    stream->owner.answered = on_answered;
    stream->credential = message_credential(&duplex->headers);
    duplex->session.allowance_bytes = ALLOWANCE_BYTES;
    duplex->session.max_unsent_bytes = MAX_UNSENT_BYTES;
    if (loop->max_age_us > 0) {
        /* Within a tenth either way, so that streams that came together do not leave together. */
        stream->aged_us = loop->now_us + loop->max_age_us / 1000 * (900 + randombytes_uniform(200));
        duplex_touch_at(duplex, stream->aged_us);
    }
}

static void advance(struct duplex *duplex)
{
    struct request_stream *stream = duplex->state;
    if (stream->duplex == NULL) {
        begin(stream, duplex);
    }
    if (duplex->gone) {
        cancel(stream);
    } else if (duplex->loop->stopping) {
        wind_down(stream);
    } else if (stream->aged_us > 0 && duplex->loop->now_us >= stream->aged_us) {
        give_notice(stream, PROTOBUF_AGED);
    }
    submit_run(stream, &stream->backlog);
    if (stream->backlog.size == 0) {
        buffer_free(&stream->records);
        duplex->kept_bytes = 0;
    }
    duplex->paused = stream->backlog.size > 0;
    duplex->busy = duplex->paused || !list_is_empty(&duplex->session.calls);
}

const struct duplex_method STREAM_METHOD = {
    .path = "/carpool.v1.Carpool/Stream",
    .state_bytes = sizeof(struct request_stream),
    .take = take,
    .advance = advance,
};
