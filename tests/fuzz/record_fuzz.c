/* The input is a record, which is taken both for a request and for an answer. */
#include "proto/protobuf/write.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gateway.h"

void fuzz_one(struct carpool_text input)
{
    gateway_ask(input);
    gateway_show(CARPOOL_QUERY, input);

    struct buffer message = {0};
    const bool is_written = protobuf_write_stream_request(&message, input);
    assert(is_written || message.size == 0);
    buffer_free(&message);
}
