/* Gives each pipeline with `cache:` its cache, and connects those to the change feed and Redis. */
#pragma once

#include "server/config/config.h"

struct caches;
struct engine;
struct postgres;

/* Once core has every pipeline. Blocks, and starts no thread. Checks that the database can feed the
 * caches. On failure returns NULL and sets `*error` to the line and the fix; the caller frees it.
 * Borrows `config`. */
[[nodiscard]] struct caches *caches_open(struct engine *engine, const struct config *config,
                                         struct postgres *postgres, char **error);

/* Before the doors open. Starts the feed's thread, and gives the caches a moment to go live. NULL,
 * or what went wrong; the caller frees it. */
[[nodiscard]] char *caches_start(struct caches *caches);

/* After engine_run has returned, or without it; before engine_free. Takes NULL. */
void caches_close(struct caches *caches);
