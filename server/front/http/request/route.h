/* What a request asks for: from its method, path, headers and body to a request record. */
#pragma once

#include "server/front/http/request/draft.h"

#define METRICS_PATH "/metrics"

enum destination {
    DESTINATION_REPLY,  /* the reply is made already */
    DESTINATION_ENGINE, /* the draft has its record and its view */
    DESTINATION_READINESS,
    DESTINATION_METRICS,
};

/* Whether it asks for /healthz or /readyz. */
bool route_is_probe(const struct head *head);

enum destination route_request(struct request_draft *draft);
