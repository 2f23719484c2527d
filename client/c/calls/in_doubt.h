/* A call is in doubt if it is sent again after a send that may have taken effect. When the server
 * then refuses it, that covers only the latest send, so the caller must get UNKNOWN instead. That
 * goes for every refusal: a rule may have been tightened since, or the earlier send may still be
 * queued on another replica. */
#pragma once

#include "proto/base/buffer.h"

/* Whether the status says that its send had no effect. */
bool status_denies_effect(enum carpool_status status);

/* Turns each refusal in `answer` into UNKNOWN. It may then borrow from `scratch`. */
void in_doubt_rewrite(struct carpool_answer *answer, struct buffer *scratch);
