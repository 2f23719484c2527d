/* The paths that belong to Carpool and not to a pipeline: the page, the probes, the metrics, the
 * OpenAPI document, and all under /_/. */
#pragma once

#include "server/front/http/request/route.h"

struct built_in;

/* NULL if `path` is not one of them. */
const struct built_in *built_in_find(const char *path);

enum destination built_in_route(const struct built_in *built_in, struct request_draft *draft);
