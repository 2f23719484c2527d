/* What the commands print, and how they end. */
#pragma once

#include <stdio.h>

#include "client/carpool.h"
#include "proto/base/buffer.h"

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

/* One line on standard error. Always false, for the caller to return. */
[[gnu::format(printf, 1, 2)]] bool complain(const char *format, ...);

/* Ends the program unless `allocated`. */
void require_memory(bool allocated);

/* Zeroed. Ends the program if memory runs out. */
[[gnu::returns_nonnull]] void *allocate(size_t count, size_t size);

/* Appends "STATUS: message (field) (SQLSTATE code)", with no field that the message starts with. */
void output_put_outcome(struct buffer *out, const struct carpool_outcome *outcome);

/* Complains of `outcome`, after `subject` unless that is NULL. Always false. */
bool output_complain_of(const char *subject, const struct carpool_outcome *outcome);

/* Writes `text` and empties it. If it was cut short for lack of memory, the program ends. */
void output_write(struct buffer *text, FILE *out);

/* A blocking call. False, after complaining, if it failed as a whole. */
[[nodiscard]] bool output_call(struct carpool_client *client, const struct carpool_request *request,
                               struct carpool_reply *reply);
