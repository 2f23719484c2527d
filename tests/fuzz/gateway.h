/* The real core with a handler that echoes, behind pipelines that have a field of every type:
 * `t` (an integer key and a version), `o` (an opaque key of two parts, partitioned) and `q`. */
#pragma once

#include "proto/carpool_types.h"

/* Has a new core answer a request record, and puts the answer into every door's form. */
void gateway_ask(struct carpool_text record);

/* Puts any answer record into JSON, as the CLI would. Does nothing if its header is broken. */
void gateway_show(enum carpool_kind kind, struct carpool_text record);
