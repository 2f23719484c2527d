/* Pipelines whose handler is a user's shared object, run on worker threads. */
#pragma once

#include "server/config/config.h"

struct engine;
struct handler;
struct plugins;
struct schema;

/* Loads each configured plug-in and adds its pipeline to the engine's core. On failure returns NULL
 * and sets `*error` to the line and the reason; the caller frees it. Borrows `config`. */
[[nodiscard]] struct plugins *plugins_open(struct engine *engine, const struct config *config,
                                           char **error);

/* The handler of a plug-in pipeline, and what it takes and gives. */
struct handler *plugins_handler(const struct plugins *plugins,
                                const struct pipeline_config *config);
const struct schema *plugins_schema(const struct plugins *plugins,
                                    const struct pipeline_config *config);

/* The hidden pipeline whose reads are checks of a job's input. NULL if the plug-in has no `check`.
 */
const char *plugins_checker(const struct plugins *plugins, const struct pipeline_config *config);

/* After engine_run has returned, or without it; before engine_free. */
void plugins_close(struct plugins *plugins);
