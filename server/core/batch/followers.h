/* Later writes to a batch's keys join it, so that a hot key is not held to one write for each
 * commit. They join in one of two ways:
 *
 * - In a later wave, with an entry and a statement of their own.
 * - Outranked. Of several upserts in a row with the same fields, only the highest version is sent,
 *   provided that the others could not have failed. Each is still answered as if it had run.
 *
 * Followers are a bet that nothing goes wrong. They share a commit, or a commit in doubt; after any
 * other verdict they go back behind their keys, and the batch is judged as if they had never
 * joined. */
#pragma once

#include "server/core/batch/batch.h"

/* Adds to a write batch that is about to leave, whose entries have room for `most_entries`. */
void followers_add(struct lane_batch *batch, uint32_t most_entries);

/* After a failure. False if the batch had none. */
bool followers_send_back(struct lane_batch *batch);
