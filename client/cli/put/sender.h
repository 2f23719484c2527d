/* Sends `put`'s rows, and reports their answers. Each part is one call, and calls on one client
 * keep their order. */
#pragma once

#include "client/cli/common/items.h"
#include "client/cli/put/input.h"
#include "client/cli/put/report.h"

/* A piece, or some consecutive rows of one. */
struct part {
    struct piece piece; /* with just these rows */
    uint32_t first_row; /* of the whole piece, from 0 */
    bool is_written;    /* by an earlier run, so it is only counted */
    int64_t first_sequence;
};

struct sender {
    struct carpool_client *client;
    const struct arguments *arguments;
    struct put_report *report;
    const char *producer; /* NULL, or the name to number the rows under */
    struct items items;
    uint64_t last_line; /* of the last part */
};

/* Copies what it needs of `part`. Waits for answers while there is no room. */
void sender_send(struct sender *sender, const struct part *part);

void sender_await_all(struct sender *sender);
