/* Reserving sequence numbers. It is a hidden pipeline, and so is batched like any other. */
#pragma once

#include "server/backend/pg/trip/trip.h"

extern const struct pipeline_config sequences_config;

[[nodiscard]] struct source *sequences_source(void);

void run_reserve(struct trip *trip);

/* Runs and commits `sql` for calls that name a producer and write no row of the user's. Its
 * parameters are arrays: of the entries' numbers, of each of the source's first `input_count`
 * fields, and of the producers' owners and names. It returns an entry's number, then the outputs.
 */
void sequences_run_statement(struct trip *trip, const char *sql, uint16_t input_count);
