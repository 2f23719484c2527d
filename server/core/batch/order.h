/* Order per key, and within a list. A write has its keys to itself from its turn until its answer,
 * and only then is it queued; later writes to those keys wait in line behind it. A unit joins all
 * its lines at once, so no two can wait for each other. */
#pragma once

#include "server/core/batch/unit.h"

/* For a write whose `key_hash`es are known: queues it, or has it wait. Keys that are not exact are
 * kept in order by their hash alone. */
void order_enter(struct unit *unit);

/* Takes an answered write out of its lines, and queues those whose turn that brings. */
void order_leave(struct unit *unit);

/* With `keeps_list_order`: queues the call's next writes, up to the first that has to wait. */
void order_queue_list(struct call *call);

/* Whether a write must not be set aside, since an earlier one of its list has yet to run. */
bool order_awaits_list(const struct unit *unit);

/* With `keeps_list_order`, for a write that has been set aside: the rest of its list waits for it.
 */
void order_hold_back_list(const struct unit *unit);

/* The write directly behind `unit` if both are single items and that one is waiting, else NULL. */
struct unit *order_next_waiting(const struct unit *unit);
