/* The HTTP door: JSON requests into calls and back, on a thread of its own. It also serves the
 * probes, the metrics, the OpenAPI document and the page.
 *
 * A request's way: `connections` reads its socket (net/). Its `exchange` has it parsed and routed
 * into a record (request/), and hands the call to the engine. The answer becomes a reply (reply/),
 * which the connection sends. */
#pragma once

#include "server/config/config.h"
#include "server/engine/engine.h"

struct http_door;
struct metrics;

/* Before engine_run. Borrows `config` and `metrics`. On failure NULL, and the caller frees
 * `*error`. */
[[nodiscard]] struct http_door *http_door_open(struct engine *engine, const struct config *config,
                                               const struct metrics *metrics, char **error);

/* After engine_run or engine_halt. */
void http_door_close(struct http_door *door);

/* Without listening: NULL, or what is wrong with the files of `tls:`. The caller frees it. */
[[nodiscard]] char *http_door_check(const struct config *config);
