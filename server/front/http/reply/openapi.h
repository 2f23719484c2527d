/* The OpenAPI 3.1 document of the live pipelines. */
#pragma once

#include "server/core/call/call.h"

/* `pipelines` are the results of a DESCRIBE. */
void openapi_put(struct buffer *out, struct call_reader *pipelines);
