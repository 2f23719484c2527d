/* What keeps one write of a stepwise batch from showing in the next. For tables and commands. */
#pragma once

#include "server/backend/pg/trip/trip.h"

/* After the statement of `trip->entries[index]`: runs its deferred checks, and clears what its code
 * has left behind. */
void stepwise_send_end_of_write(struct trip *trip, uint32_t index);
