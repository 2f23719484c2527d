/* The PostgreSQL backend: one pool of connections, and a handler for each configured pipeline. */
#pragma once

#include "server/backend/pg/connection/pool_counters.h"
#include "server/config/config.h"

struct engine;
struct postgres;
struct pg_pipeline;

/* Blocks. Connects, checks every pipeline against the database and adds it to the engine's core.
 * On failure returns NULL and sets `*error` to the line and the fix; the caller frees it. Borrows
 * `config`. */
[[nodiscard]] struct postgres *postgres_open(struct engine *engine, const struct config *config,
                                             char **error);

/* Engine thread only. */
struct pool_counters postgres_counters(const struct postgres *postgres);

/* NULL for a plug-in's. */
struct pg_pipeline *postgres_pipeline(struct postgres *postgres,
                                      const struct pipeline_config *config);

/* After engine_run has returned, or without it; before engine_free. */
void postgres_close(struct postgres *postgres);
