/* Makes a producer's write take effect at most once.
 *
 * Most writes are first sends, so a batch runs on that assumption and records its numbers last, in
 * its own transaction. If one was used before, recording fails, everything rolls back, and the
 * batch runs again, this time looking its numbers up first. A producer's row is thus locked only
 * while a batch commits, and its batches run side by side. */
#pragma once

#include "server/backend/pg/trip/trip.h"

/* Before a write trip sends anything. Drops the entries that must not run, then takes the
 * first step. */
void numbering_screen(struct trip *trip);

/* Just before COMMIT, once every entry has its status. */
void numbering_send_record(struct trip *trip);

/* After a lone write has failed: it may have, only because it is a resend. If so, this sets the
 * entry's status, and numbering_found_resend is then true. False if there was nothing to ask. */
bool numbering_send_second_look(struct trip *trip);
bool numbering_found_resend(const struct trip *trip);

/* Takes note of an error that may be the ledger's. */
void numbering_notice_error(struct trip *trip, const PGresult *error);
