/* What makes the writes of a stepwise batch behave as if each had a transaction to itself. For
 * tables and commands. */
#pragma once

#include "server/backend/pg/trip.h"

/* False, with the trip finished, if the batch's writes cannot share a transaction at all. */
[[nodiscard]] bool stepwise_admit(struct trip *trip);

/* After BEGIN, in a serial pipeline: waits until no batch is running that this one could meet, from
 * any pipeline or replica. */
void stepwise_send_take_turn(struct trip *trip);

/* After ROLLBACK, if taking the turn has failed. */
void stepwise_send_drop_early_turn(struct trip *trip);

/* After the statement of `trip->entries[index]`: runs its deferred checks, and clears what its code
 * has left behind. */
void stepwise_send_end_of_write(struct trip *trip, uint32_t index);
