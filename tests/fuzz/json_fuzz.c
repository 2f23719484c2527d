/* The input is a digit that picks one of `requests`, and then its JSON. */
#include "proto/base/text.h"
#include "proto/json/read.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gateway.h"

static const struct {
    enum json_shape shape;
    enum carpool_kind kind;
    const char *pipeline;
} requests[] = {
    {JSON_WRITE, CARPOOL_UPDATE, "t"},
    {JSON_WRITES, CARPOOL_UPDATE, "o"},
    {JSON_KEY, CARPOOL_QUERY, "o"},
    {JSON_KEYS, CARPOOL_QUERY, "t"},
};

void fuzz_one(struct carpool_text input)
{
    uint8_t choice = 0;
    if (!wire_take(&input, &choice, sizeof choice)) {
        return;
    }
    choice %= COUNT_OF(requests);
    struct buffer record = {0};
    request_put_header(&record, &(struct request){.kind = requests[choice].kind,
                                                  .pipeline = text_of(requests[choice].pipeline)});
    const size_t header_size = record.size;
    struct json_reading reading = {.shape = requests[choice].shape, .item.return_row = true};
    if (json_read_items(&reading, input, &record)) {
        request_set_item_count(&record, 0, reading.item_count);
        gateway_ask(buffer_text(&record));
    } else {
        assert(record.size == header_size);
        assert(reading.status != CARPOOL_OK && reading.message[0] != '\0');
    }
    buffer_free(&record);
}
