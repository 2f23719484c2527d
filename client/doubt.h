/* A server that says "not applied" speaks of the send that it answers. After an earlier send that
 * may have taken effect, the caller must hear UNKNOWN instead. */
#pragma once

#include "proto/buffer.h"

/* Changes `answer` so. It may then borrow from `scratch`. */
void doubt_apply(struct carpool_answer *answer, struct buffer *scratch);
