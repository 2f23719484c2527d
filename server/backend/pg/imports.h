/* The manifests of `carpool put --producer`, which migration_3.sql explains. Their calls go to a
 * hidden pipeline. */
#pragma once

#include "server/backend/pg/trip/trip.h"

extern const struct pipeline_config imports_config;

[[nodiscard]] struct source *imports_source(void);

void run_import_step(struct trip *trip);
