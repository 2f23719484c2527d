/* The input is a byte that says which message follows: a kind of call, or one of the two below. */
#include "proto/protobuf/read.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gateway.h"

enum {
    STREAM_REQUEST = 0xfe,
    STREAM_RESPONSE = 0xff,
};

static const struct protobuf_envelope envelope = {.timeout_ms = 500};

static void check_answers(struct carpool_text run)
{
    for (struct carpool_text record; wire_take_text(&run, &record);) {
        uint64_t tag = 0;
        struct carpool_answer answer;
        const bool is_whole = answer_read(record, &tag, &answer);
        assert(is_whole);
        gateway_show(CARPOOL_QUERY, record);
    }
    assert(run.size == 0);
}

static void read_stream_request(struct protobuf_arena *arena, struct carpool_text message,
                                struct buffer *records)
{
    struct buffer refusals = {0};
    if (protobuf_read_stream_request(arena, message, &envelope, records, &refusals).status ==
        CARPOOL_OK) {
        struct carpool_text run = buffer_text(records);
        for (struct carpool_text record; wire_take_text(&run, &record);) {
            gateway_ask(record);
        }
        assert(run.size == 0);
        check_answers(buffer_text(&refusals));
    }
    buffer_free(&refusals);
}

static void read_stream_response(struct protobuf_arena *arena, struct carpool_text message,
                                 struct buffer *records)
{
    enum protobuf_notice notice = PROTOBUF_NO_NOTICE;
    if (protobuf_read_stream_response(arena, message, records, &notice).status == CARPOOL_OK) {
        check_answers(buffer_text(records));
    }
}

void fuzz_one(struct carpool_text input)
{
    uint8_t which = 0;
    if (!wire_take(&input, &which, sizeof which)) {
        return;
    }
    struct protobuf_arena arena = {0};
    struct buffer out = {0};
    if (which == STREAM_REQUEST) {
        read_stream_request(&arena, input, &out);
    } else if (which == STREAM_RESPONSE) {
        read_stream_response(&arena, input, &out);
    } else if (protobuf_read_request(&arena, which % CARPOOL_KIND_COUNT, input, &envelope, &out)
                   .status == CARPOOL_OK) {
        gateway_ask(buffer_text(&out));
    }
    buffer_free(&out);
    protobuf_arena_free(&arena);
}
