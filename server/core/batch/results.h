/* Moves what a handler found from a finished batch to its items. */
#pragma once

#include "server/core/batch/handler.h"

/* Gives every item its entry's status and rows, without answering any, and fills the cache. */
void results_share_out(struct batch *batch);
