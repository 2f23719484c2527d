/* The OpenAPI 3.1 document of the live pipelines. */
#pragma once

#include "proto/base/buffer.h"

/* `pipelines` are the results of a DESCRIBE. */
void openapi_put(struct buffer *out, struct carpool_results pipelines);
