/* JSON into request items. It needs no schema: an integer that fits 64 bits becomes INTEGER, any
 * other number DECIMAL with its digits, and a nested object or array JSON, byte for byte. But see
 * null.h. Unknown and repeated field names are left for the server to find. A leading BOM is
 * skipped. */
#pragma once

#include "proto/record/record.h"

enum json_shape {
    JSON_WRITE,  /* one object */
    JSON_WRITES, /* one object, or an array of them */
    JSON_KEY,    /* a scalar; or a key's parts, as an array in order or an object by name */
    JSON_KEYS,   /* an array of those */
};

enum {
    JSON_MESSAGE_BYTES = 200,
};

struct json_reading {
    /* Given by the caller. */
    enum json_shape shape;
    struct request_item item;   /* how each item starts: its op and so on; a sequence counts up */
    struct carpool_row leading; /* fields that go before each item's own */

    /* Filled in by json_read_items. */
    uint32_t item_count;
    bool is_list;
    enum carpool_status status;       /* OK, INVALID, TOO_LARGE, or INTERNAL without memory */
    char message[JSON_MESSAGE_BYTES]; /* the cause, with its line and column */
};

/* Appends items to `out`, as request_next_item reads them. If false, `out` is as it was. */
[[nodiscard]] bool json_read_items(struct json_reading *reading, struct carpool_text json,
                                   struct buffer *out);
