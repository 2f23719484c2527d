/* A reply as the bytes of HTTP, and how many of them have left. */
#pragma once

#include "server/front/http/reply/reply.h"
#include "server/front/http/request/head.h"

/* Starts zeroed. Its owner frees `buffer`. */
struct reply_output {
    struct carpool_text unsent; /* what to send next; empty once all has left */
    struct carpool_text later;  /* a body too large to be copied behind its head */
    struct buffer buffer;
};

/* Borrows the reply's body. `is_last` tells the client that the connection ends. */
void output_put_reply(struct reply_output *output, const struct reply *reply,
                      const struct head *head, bool is_last);

/* Tells a client that waits for leave to send its body. */
void output_put_continue(struct reply_output *output);

/* The first `size` bytes of `unsent` have left. */
void output_advance(struct reply_output *output, size_t size);
