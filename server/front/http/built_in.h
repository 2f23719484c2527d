/* The paths that belong to Carpool and not to a pipeline: the page, the probes, the metrics, the
 * OpenAPI document, and all under /_/. */
#pragma once

#include "server/front/http/routing.h"

#define METRICS_PATH "/metrics"

struct built_in;

/* NULL if `path` is not one of them. */
const struct built_in *built_in_find(const char *path);

enum destination built_in_route(const struct built_in *built_in, struct routing *routing);
