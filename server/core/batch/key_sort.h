/* Puts entries in the order of their keys, which is kind to an index and makes deadlocks between
 * batches rarer. Bytes compare as bytes, whatever the collation. */
#pragma once

#include "server/core/batch/handler.h"

/* Stable. Entries with no key come first. */
void key_sort(struct entry **entries, uint32_t count);
