/* Pipelines whose handler is a user's shared object, run on worker threads. */
#pragma once

#include "server/config/config.h"

struct engine;
struct library;
struct plugins;

/* Loads each configured plug-in and adds its pipeline to the engine's core. On failure returns NULL
 * and sets `*error` to the line and the reason; the caller frees it. Borrows `config`. */
[[nodiscard]] struct plugins *plugins_open(struct engine *engine, const struct config *config,
                                           char **error);

/* `config` is that of a plug-in pipeline. */
const struct library *plugins_library(const struct plugins *plugins,
                                      const struct pipeline_config *config);

/* After engine_run has returned, or without it; before engine_free. */
void plugins_close(struct plugins *plugins);
