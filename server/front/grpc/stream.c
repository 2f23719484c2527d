/* Carpool/Stream. A message's requests wait in a backlog and go to the engine as far as the
 * stream's allowance reaches; the next message is read only when the backlog is empty. */
#include "proto/protobuf_write.h"
#include "server/core/memory.h"
#include "server/front/grpc/duplex.h"

enum {
    MAX_UNANSWERED_ITEMS = 16384,
    MAX_UNANSWERED_BYTES = 32 << 20,
    /* Reads admitted before the caller stopped reading may have large answers. */
    MAX_UNSENT_BYTES = 128 << 20,
    /* How long a caller has, once told of the shutdown, to half-close. */
    CLOSING_GRACE_US = 500 * 1000,
};

struct stream {
    struct duplex *duplex; /* NULL until the first advance */
    struct asker asker;
    struct credential credential;

    struct buffer records;       /* the last message's requests, as a run */
    struct carpool_text backlog; /* what is left of them */

    struct list calls; /* with the engine */
    size_t unanswered_items;
    size_t unanswered_bytes;
    bool said_closing;
    bool cancelled;
};

static void post(struct duplex *duplex)
{
    struct buffer *encoded = &duplex->loop->encoded;
    memory_require(!encoded->failed && outbox_add(&duplex->outbox, buffer_text(encoded)));
    buffer_clear(encoded);
}

static void post_answer(struct duplex *duplex, const struct call *call)
{
    struct loop *loop = duplex->loop;
    struct carpool_answer answer;
    if (call->request.kind == CARPOOL_QUERY && duplex->outbox.size_bytes > MAX_UNSENT_BYTES) {
        answer = (struct carpool_answer){
            .outcome = outcome_of(CARPOOL_OVERLOADED, "too many answers are unread on this stream"),
        };
    } else {
        answer = message_answer(loop, call);
    }
    protobuf_write_stream_answer(&loop->encoded, call->request.kind, call->request.tag, &answer);
    buffer_clear(&loop->record);
    post(duplex);
}

/* A call with no items counts too. */
static size_t weight_of(const struct call *call)
{
    return call->request.item_count > 0 ? call->request.item_count : 1;
}

static void on_answered(struct asker *asker, struct call *call)
{
    struct stream *stream = CONTAINER_OF(asker, struct stream, asker);
    list_remove(&call->door_link);
    stream->unanswered_items -= weight_of(call);
    stream->unanswered_bytes -= call->size_bytes;
    if (!stream->duplex->gone) {
        post_answer(stream->duplex, call);
    }
    call_free(call);
    duplex_touch(stream->duplex);
}

static bool has_allowance(const struct stream *stream)
{
    return stream->unanswered_items < MAX_UNANSWERED_ITEMS &&
           stream->unanswered_bytes < MAX_UNANSWERED_BYTES && !duplex_is_congested(stream->duplex);
}

static void submit_backlog(struct stream *stream)
{
    struct carpool_text record;
    while (has_allowance(stream) && wire_take_text(&stream->backlog, &record)) {
        struct call *call = call_new(record);
        call->context = &stream->asker;
        call->credential = stream->credential;
        list_append(&stream->calls, &call->door_link);
        stream->unanswered_items += weight_of(call);
        stream->unanswered_bytes += call->size_bytes;
        handover_submit(stream->duplex->loop->handover, call);
    }
    if (stream->backlog.size == 0) {
        buffer_clear(&stream->records);
    }
}

static void post_refusals(struct duplex *duplex, const struct buffer *refusals)
{
    struct carpool_text run = buffer_text(refusals);
    struct carpool_text record;
    uint64_t tag = 0;
    struct carpool_answer answer;
    while (wire_take_text(&run, &record) && answer_read(record, &tag, &answer)) {
        protobuf_write_stream_answer(&duplex->loop->encoded, CARPOOL_UPDATE, tag, &answer);
        post(duplex);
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
        protobuf_read_stream_request(&loop->arena, message, &envelope, &stream->records, &refusals);
    memory_require(!stream->records.failed && !refusals.failed);
    stream->backlog = buffer_text(&stream->records);
    post_refusals(duplex, &refusals);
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

/* Reading goes on for a moment, so that requests already on their way are refused in words and
 * not left in doubt. */
static void wind_down(struct stream *stream)
{
    struct duplex *duplex = stream->duplex;
    const int64_t last_us = duplex->loop->stopped_us + CLOSING_GRACE_US;
    if (!stream->said_closing) {
        stream->said_closing = true;
        protobuf_write_stream_closing(&duplex->loop->encoded);
        post(duplex);
        duplex_touch_at(duplex, last_us);
    }
    if (duplex->reads_done || duplex->loop->now_us >= last_us) {
        duplex_end_unavailable(duplex);
    }
}

static void advance(struct duplex *duplex)
{
    struct stream *stream = duplex->state;
    if (stream->duplex == NULL) {
        stream->duplex = duplex;
        stream->asker.answered = on_answered;
        stream->credential = message_credential(&duplex->headers);
        list_init(&stream->calls);
    }
    if (duplex->gone) {
        cancel(stream);
    } else if (duplex->loop->stopping) {
        wind_down(stream);
    }
    submit_backlog(stream);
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
