/* The HTTP door: JSON requests into calls and back, on a thread of its own. It also serves the
 * probes, the metrics and the OpenAPI document. */
#pragma once

#include "server/engine/engine.h"

struct http_door;
struct metrics;

/* Before engine_run. `address` is HOST:PORT; `metrics` is borrowed. On failure NULL, and the
 * caller frees `*error`. */
[[nodiscard]] struct http_door *http_door_open(struct engine *engine, const char *address,
                                               const struct metrics *metrics, char **error);

/* After engine_run. */
void http_door_close(struct http_door *door);
