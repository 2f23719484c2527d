/* Pipelines with `jobs:`. Callers get a ticket for a request, and it runs when its turn comes.
 *
 *   desk.c     a caller's submit, look, watch or cancel -> the store -> its answer
 *   runner.c   claims jobs from the store, keeps their leases, gives their slots back
 *   run.c      runs one claimed job on its pipeline, and reports how it ended
 *   fate.c     what becomes of a run, whatever happens to it; no I/O
 *
 * The store is backend/pg/job_store.h. Engine thread only. */
#pragma once

#include "server/config/config.h"

struct engine;
struct jobs;
struct plugins;
struct postgres;

/* Blocks, and may create the schema `carpool`. Call it once every pipeline is open, and before any
 * door is. Returns NULL if no pipeline has `jobs:`, or on failure; then it also sets `*error`,
 * which the caller frees. Borrows everything. */
[[nodiscard]] struct jobs *jobs_open(struct engine *engine, const struct config *config,
                                     struct postgres *postgres, const struct plugins *plugins,
                                     char **error);

/* After engine_run has returned, or without it; before postgres_close. Takes NULL. */
void jobs_close(struct jobs *jobs);
