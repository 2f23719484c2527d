/* Reserving sequence numbers. It is a hidden pipeline, and so is batched like any other. */
#pragma once

#include "server/backend/pg/trip.h"

extern const struct pipeline_config sequences_config;

[[nodiscard]] struct source *sequences_source(void);

void run_reserve(struct trip *trip);
