/* Carpool/Stream. A message's requests wait in a backlog and go to the engine as far as the
 * stream's allowance reaches; the next message is read only when the backlog is empty. */
#include <sodium/randombytes.h>

#include "proto/protobuf/write.h"
#include "server/base/memory.h"
#include "server/front/grpc/duplex.h"
#include "server/front/local_users.h"

enum {
    TIGHT_UNANSWERED_BYTES = 16 << 10,
    /* What a stream may hold even when the budget is full. */
    SHARE_BYTES = 128 << 10,
    /* Reads admitted before the caller stopped reading may have large answers. */
    HARD_UNSENT_BYTES = 128 << 20,
    /* How long a caller has, once told of the shutdown, to half-close. */
    CLOSING_GRACE_US = 500 * 1000,
};

struct stream {
    struct duplex *duplex; /* NULL until the first advance */
    struct asker asker;
    struct credential credential;

    struct buffer records;       /* the last message's requests that had to wait, as a run */
    struct carpool_text backlog; /* what is left of them */

    struct list calls; /* with the engine */
    size_t unanswered_items;
    size_t unanswered_bytes;
    int64_t aged_us;             /* when it is asked to move on; 0: never */
    enum protobuf_notice notice; /* the most urgent that it has been given */
    bool cancelled;
};

static void recount(struct stream *stream)
{
    stream->duplex->kept_bytes = stream->unanswered_bytes + stream->records.size;
    duplex_recount(stream->duplex);
}

static bool has_room(const struct duplex *duplex, size_t size_bytes)
{
    return budget_admits(&duplex->loop->budget, size_bytes, duplex->held_bytes, SHARE_BYTES);
}

/* Queues `loop->encoded`. */
static void post(struct duplex *duplex)
{
    struct buffer *encoded = &duplex->loop->encoded;
    const bool is_hopeless = budget_is_spent(&duplex->loop->budget) &&
                             duplex->outbox.size_bytes + encoded->size > SHARE_BYTES;
    if (!duplex->gone && is_hopeless) {
        duplex_drop(duplex);
    } else if (!duplex->gone) {
        memory_require(!encoded->failed && outbox_add(&duplex->outbox, buffer_text(encoded)));
    }
    buffer_clear(encoded);
    duplex_recount(duplex);
}

static void refuse(struct duplex *duplex, const struct request *request,
                   struct carpool_outcome outcome)
{
    struct buffer *encoded = &duplex->loop->encoded;
    const size_t start = protobuf_begin_stream_answer(encoded, request->kind);
    protobuf_write_answer(encoded, request->kind, request->tag,
                          &(struct carpool_answer){.outcome = outcome});
    protobuf_end_stream_answer(encoded, start);
    post(duplex);
}

static void post_answer(struct duplex *duplex, const struct call *call)
{
    struct loop *loop = duplex->loop;
    if (budget_may_refuse_answer(call->request.kind) &&
        (duplex->outbox.size_bytes > HARD_UNSENT_BYTES || !has_room(duplex, call->answer_bytes))) {
        refuse(duplex, &call->request, budget_refusal());
        return;
    }
    const size_t start = protobuf_begin_stream_answer(&loop->encoded, call->request.kind);
    message_put_answer(call, &loop->encoded);
    protobuf_end_stream_answer(&loop->encoded, start);
    post(duplex);
}

static void on_answered(struct asker *asker, struct call *call)
{
    struct stream *stream = CONTAINER_OF(asker, struct stream, asker);
    list_remove(&call->door_link);
    stream->unanswered_items -= limit_weight_of(call);
    stream->unanswered_bytes -= call->size_bytes;
    recount(stream);
    if (!stream->duplex->gone) {
        post_answer(stream->duplex, call);
    }
    call_free(call);
    duplex_touch(stream->duplex);
}

static bool has_allowance(const struct stream *stream)
{
    const struct duplex *duplex = stream->duplex;
    const size_t max_bytes =
        budget_is_tight(&duplex->loop->budget) ? TIGHT_UNANSWERED_BYTES : LIMIT_UNANSWERED_BYTES;
    return stream->unanswered_items < LIMIT_UNANSWERED_ITEMS &&
           stream->unanswered_bytes < max_bytes && !duplex_is_congested(duplex) && !duplex->gone;
}

static void submit(struct stream *stream, struct call *call)
{
    call->context = &stream->asker;
    call->credential = stream->credential;
    list_append(&stream->calls, &call->door_link);
    stream->unanswered_items += limit_weight_of(call);
    stream->unanswered_bytes += call->size_bytes;
    recount(stream);
    handover_submit(stream->duplex->loop->handover, call);
}

/* Takes from the front of `run` as far as the allowance reaches. */
static void submit_run(struct stream *stream, struct carpool_text *run)
{
    struct carpool_text record;
    while (has_allowance(stream) && wire_take_text(run, &record)) {
        struct call *call = call_new(record);
        if (has_room(stream->duplex, call->size_bytes) ||
            call->size_bytes < TIGHT_UNANSWERED_BYTES) {
            submit(stream, call);
        } else {
            refuse(stream->duplex, &call->request, budget_refusal());
            call_free(call);
        }
    }
}

static void refuse_run(struct duplex *duplex, struct carpool_text run,
                       struct carpool_outcome outcome)
{
    struct carpool_text record;
    struct request request;
    while (!duplex->gone && wire_take_text(&run, &record) && request_read(record, &request)) {
        refuse(duplex, &request, outcome);
    }
}

static void take_run(struct stream *stream, struct carpool_text run)
{
    if (!stream->duplex->is_admitted) {
        refuse_run(stream->duplex, run, local_users_denial());
        return;
    }
    submit_run(stream, &run);
    if (run.size == 0) {
        return;
    }
    if (has_room(stream->duplex, run.size)) {
        buffer_append(&stream->records, run.data, run.size);
        memory_require(!stream->records.failed);
        stream->backlog = buffer_text(&stream->records);
        recount(stream);
    } else {
        refuse_run(stream->duplex, run, budget_refusal());
    }
}

static struct carpool_outcome take(struct duplex *duplex, struct carpool_text message)
{
    struct stream *stream = duplex->state;
    struct loop *loop = duplex->loop;
    const struct protobuf_envelope envelope =
        message_envelope(loop, duplex->deadline, &duplex->headers);
    struct buffer refusals = {0};
    const struct carpool_outcome outcome =
        protobuf_read_stream_request(&loop->arena, message, &envelope, &loop->requests, &refusals);
    memory_require(!loop->requests.failed && !refusals.failed);
    refuse_run(duplex, buffer_text(&refusals), outcome_of(CARPOOL_INVALID, PROTOBUF_NO_VALUE));
    take_run(stream, buffer_text(&loop->requests));
    buffer_clear(&loop->requests);
    buffer_free(&refusals);
    return outcome;
}

static void cancel(struct stream *stream)
{
    stream->backlog.size = 0;
    if (stream->cancelled) {
        return;
    }
    stream->cancelled = true;
    LIST_EACH (link, &stream->calls) {
        handover_cancel(stream->duplex->loop->handover, CONTAINER_OF(link, struct call, door_link));
    }
}

static void give_notice(struct stream *stream, enum protobuf_notice notice)
{
    if (stream->notice < notice) {
        stream->notice = notice;
        protobuf_write_stream_notice(&stream->duplex->loop->encoded, notice);
        post(stream->duplex);
    }
}

/* Reading goes on for a moment, so that requests already on their way are refused in words and
 * not left in doubt. */
static void wind_down(struct stream *stream)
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

static void begin(struct stream *stream, struct duplex *duplex)
{
    const struct loop *loop = duplex->loop;
    stream->duplex = duplex;
    stream->asker.answered = on_answered;
    stream->credential = message_credential(&duplex->headers);
    list_init(&stream->calls);
    if (loop->max_age_us > 0) {
        /* Within a tenth either way, so that streams that came together do not leave together. */
        stream->aged_us = loop->now_us + loop->max_age_us / 1000 * (900 + randombytes_uniform(200));
        duplex_touch_at(duplex, stream->aged_us);
    }
}

static void advance(struct duplex *duplex)
{
    struct stream *stream = duplex->state;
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
    }
    recount(stream);
    duplex->paused = stream->backlog.size > 0 || !has_allowance(stream);
    duplex->busy = stream->backlog.size > 0 || !list_is_empty(&stream->calls);
}

static void release(struct duplex *duplex)
{
    struct stream *stream = duplex->state;
    buffer_free(&stream->records);
}

const struct duplex_method STREAM_METHOD = {
    .path = "/carpool.v1.Carpool/Stream",
    .state_bytes = sizeof(struct stream),
    .take = take,
    .advance = advance,
    .release = release,
};
