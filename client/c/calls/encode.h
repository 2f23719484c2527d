/* Turns a caller's request into the record that is sent. */
#pragma once

#include "client/c/calls/pending.h"
#include "client/c/connection/options.h"

enum {
    /* Holds the place of a number that the client will choose. */
    ENCODE_UNNUMBERED = -1,
};

/* The name that `request` goes under; empty if none. `clients_name` may be NULL. */
struct carpool_text encode_producer(const struct carpool_request *request,
                                    const char *clients_name);

/* Fills in the record, `unnumbered_count` and `message_ids`. A lack of memory shows in the buffers.
 */
[[nodiscard]] enum carpool_status encode_request(struct pending *call,
                                                 const struct carpool_request *request,
                                                 const char *clients_name);
