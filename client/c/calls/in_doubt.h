/* A server that says "not applied" speaks of the send that it answers. After an earlier send that
 * may have taken effect, the caller must hear UNKNOWN instead. That goes for every refusal: a rule
 * may have been tightened since, or the earlier send may still be queued on another replica. */
#pragma once

#include "proto/base/buffer.h"

/* Whether the status says that its send had no effect. */
bool status_denies_effect(enum carpool_status status);

/* Changes `answer` so. It may then borrow from `scratch`. */
void in_doubt_rewrite(struct carpool_answer *answer, struct buffer *scratch);
