/* Keeps apart the write batches that could see each other, across pipelines and replicas, with
 * advisory locks that last until the commit.
 *
 * A serial pipeline has its own lock and those of the tables that it changes to itself, and shares
 * those of the tables that it reads. Any pipeline that writes a table which a serial one uses
 * shares that one's own lock. So it waits for those batches, but not for others of its own. */
#pragma once

#include "server/backend/pg/trip/trip.h"

/* Works out every pipeline's locks. After any pipeline has got a new source. */
void turn_assign_locks(struct postgres *postgres);

/* After BEGIN: waits until no batch is running that this one could meet. */
void turn_send_take(struct trip *trip);

/* After ROLLBACK, if that has failed. */
void turn_send_give_up(struct trip *trip);
