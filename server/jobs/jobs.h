/* Pipelines with `jobs:`. Callers get a ticket for a request, and it runs when its turn comes.
 *
 *   calls.c           takes a caller's submit, look, watch or cancel, and answers it
 *   ticket_batcher.c  gathers those calls into batches, and tickets.c has their statements
 *   runner.c          claims jobs, keeps their leases and gives their slots back
 *   run.c             one claimed job: starts and stops its work, and reports how it ended
 *   run_state.c       what becomes of a run, whatever happens to it; no I/O
 *   jobs.sql          all that the database does for them
 *
 * Engine thread only. */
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
