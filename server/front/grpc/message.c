#include "server/front/grpc/message.h"

#define ZLIB_CONST
#include <zlib.h>

#include "proto/base/text.h"
#include "proto/protobuf/write.h"
#include "server/base/memory.h"
#include "server/front/bearer.h"

enum {
    INFLATE_STEP_BYTES = 64 << 10,
    GZIP_OR_DEFLATE = MAX_WBITS + 32,
};

#define GRPC_CODE(name, http, grpc, ...) GRPC_STATUS_##grpc,
static const grpc_status_code CODES[] = {CARPOOL_STATUSES(GRPC_CODE)};

/* gRPC would inflate all of a message before it looked at the size, so we do it, and stop just
 * past the limit. False if the bytes are broken. */
static bool inflate_bounded(struct carpool_text packed, struct buffer *out)
{
    z_stream zlib = {.next_in = (const Bytef *)packed.data, .avail_in = (uInt)packed.size};
    memory_require(inflateInit2(&zlib, GZIP_OR_DEFLATE) == Z_OK);
    int result = Z_OK;
    while (result == Z_OK && out->size <= CARPOOL_MAX_REQUEST_BYTES) {
        zlib.next_out = (Bytef *)buffer_extend(out, INFLATE_STEP_BYTES);
        zlib.avail_out = INFLATE_STEP_BYTES;
        memory_require(!out->failed);
        result = inflate(&zlib, Z_NO_FLUSH);
        out->size -= zlib.avail_out;
    }
    inflateEnd(&zlib);
    return result == Z_OK || (result == Z_STREAM_END && zlib.avail_in == 0);
}

struct carpool_outcome message_open(struct loop *loop, grpc_byte_buffer *payload,
                                    struct carpool_text *message)
{
    static const char too_large[] = "the request is larger than 16 MiB; split it";
    if (payload == NULL) {
        return outcome_of(CARPOOL_INVALID, "the call carried no message");
    }
    if (grpc_byte_buffer_length(payload) > CARPOOL_MAX_REQUEST_BYTES) {
        return outcome_of(CARPOOL_TOO_LARGE, too_large);
    }
    *message = link_join(payload, &loop->joined);
    memory_require(!loop->joined.failed);
    if (payload->data.raw.compression != GRPC_COMPRESS_NONE) {
        if (!inflate_bounded(*message, &loop->inflated)) {
            return outcome_of(CARPOOL_INVALID, "the message does not decompress");
        }
        *message = buffer_text(&loop->inflated);
    }
    return message->size > CARPOOL_MAX_REQUEST_BYTES ? outcome_of(CARPOOL_TOO_LARGE, too_large)
                                                     : outcome_of(CARPOOL_OK, "");
}

void message_close(struct loop *loop, grpc_byte_buffer *payload)
{
    grpc_byte_buffer_destroy(payload);
    buffer_clear(&loop->joined);
    buffer_clear(&loop->inflated);
}

/* Rounded up, and at least 1, since 0 means none. */
static uint32_t milliseconds_until(int64_t now_us, gpr_timespec deadline)
{
    const gpr_timespec when = gpr_convert_clock_type(deadline, GPR_CLOCK_MONOTONIC);
    if (when.tv_sec > now_us / 1000000 + UINT32_MAX / 1000 - 2) {
        return 0;
    }
    const int64_t left_us = when.tv_sec < 0 ? 0 : microseconds_of(when) - now_us;
    return left_us <= 0 ? 1 : (uint32_t)((left_us + 999) / 1000);
}

struct protobuf_envelope message_envelope(const struct loop *loop, gpr_timespec deadline,
                                          const grpc_metadata_array *headers)
{
    return (struct protobuf_envelope){
        .timeout_ms = milliseconds_until(loop->now_us, deadline),
        .traceparent = link_find_header(headers, "traceparent"),
    };
}

struct credential message_credential(const grpc_metadata_array *headers)
{
    return bearer_credential(link_find_header(headers, LINK_TOKEN_HEADER));
}

void message_put_answer(const struct call *call, struct buffer *out)
{
    struct call_reader reader = call_read_answer(call);
    protobuf_write_answer(out, call->request.kind, call->request.tag, &reader.answer);
    for (struct carpool_result result; call_next_result(&reader, &result);) {
        protobuf_write_result(out, call->request.kind, &result);
    }
    memory_require(!out->failed);
}

void ending_set(struct ending *ending, const struct carpool_outcome *outcome)
{
    if (outcome->status == CARPOOL_OK) {
        return;
    }
    ending->code = bearer_is_wanted(outcome) ? GRPC_STATUS_UNAUTHENTICATED : CODES[outcome->status];
    ending->details = grpc_slice_from_copied_buffer(outcome->message.data, outcome->message.size);
    ending->trailer.key = grpc_slice_from_static_string("carpool-status");
    ending->trailer.value = grpc_slice_from_static_string(carpool_status_name(outcome->status));
    ending->trailer_count = 1;
}

grpc_op ending_op(struct ending *ending)
{
    return (grpc_op){
        .op = GRPC_OP_SEND_STATUS_FROM_SERVER,
        .data.send_status_from_server =
            {
                .trailing_metadata_count = ending->trailer_count,
                .trailing_metadata = &ending->trailer,
                .status = ending->code,
                .status_details = ending->code == GRPC_STATUS_OK ? NULL : &ending->details,
            },
    };
}
