/* Filling in the answer that a blocking call's caller owns. */
#pragma once

#include "client/carpool.h"

/* Copies `answer`. Without the memory for that, the call's status becomes OVERLOADED, or UNKNOWN
 * if `request` may have changed something. */
void reply_keep(struct carpool_reply *reply, const struct carpool_request *request,
                const struct carpool_answer *answer);

/* `message` must outlive the reply. */
void reply_fail(struct carpool_reply *reply, enum carpool_status status, const char *message);

/* Explains a status that carpool_submit returned. */
void reply_refuse(struct carpool_reply *reply, enum carpool_status status);
