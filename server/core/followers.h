/* Later writes to a batch's keys ride in its transaction, in statements of their own, so that a hot
 * key is not held to one write for each commit.
 *
 * Followers are a bet that nothing goes wrong. They share a commit, or a commit in doubt; after any
 * other verdict they go back behind their keys, and the batch is judged as if they had never
 * boarded. */
#pragma once

#include "server/core/handler.h"

/* Adds to a write batch that is about to leave, whose entries have room for `most_items`. */
void followers_seat(struct batch *batch, uint32_t most_items, size_t most_bytes);

/* After a failure. False if the batch had none. */
bool followers_send_back(struct batch *batch);
