/* What a request asks for: from its method, path, headers and body to a request record. */
#pragma once

#include "server/config/config.h"
#include "server/front/http/head.h"
#include "server/front/http/reply.h"

enum destination {
    DESTINATION_REPLY, /* the reply is made already */
    DESTINATION_ENGINE,
    DESTINATION_READINESS,
    DESTINATION_METRICS,
};

/* Whether it asks for /healthz or /readyz. */
bool route_is_probe(const struct head *head);

/* For DESTINATION_ENGINE, the empty `record` now holds a request, and `*view` is set. */
enum destination route_request(const struct config *config, const struct head *head,
                               struct carpool_text body, struct buffer *record, enum view *view,
                               struct reply *reply);
