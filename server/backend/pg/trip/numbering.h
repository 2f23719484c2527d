/* Makes a producer's write take effect at most once.
 *
 * Most writes are first sends, so a batch runs on that assumption and records its numbers last, in
 * its own transaction. If one was used before, recording fails, everything rolls back, and the
 * batch runs again, this time looking its numbers up first. A producer's row is thus locked only
 * while a batch commits, and its batches run side by side. */
#pragma once

#include <libpq-fe.h>

#include "server/backend/pg/own_schema/own_schema.h"

struct trip;

struct ledger {
    bool is_ready;                     /* the schema is there, as far as we know */
    struct own_schema_problem problem; /* why it was not, when last tried */
    int64_t tried_us;
    int64_t wary_until_us; /* resends were just seen, so batches look first */
    int64_t pruned_us;
};

/* Before a write trip sends anything. Drops the entries that must not run, then takes `step`. */
void ledger_screen(struct trip *trip, void (*step)(struct trip *trip));

/* Just before COMMIT, once every entry has its status. */
void ledger_send_record(struct trip *trip);

/* After a lone write has failed: it may have, only because it is a resend. If so, this sets
 * `trip->is_settled` and the entry's status. False if there was nothing to ask. */
bool ledger_send_second_look(struct trip *trip);

/* Takes note of an error that may be the ledger's. */
void ledger_notice_error(struct trip *trip, const PGresult *error);

/* Now and then, has the database forget producers that have been idle for too long. */
void ledger_send_prune(struct trip *trip);
