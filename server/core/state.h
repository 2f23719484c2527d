/* What the files of this folder share. */
#pragma once

#include "server/core/batch/pipeline.h"
#include "server/core/core.h"
#include "server/core/service.h"

struct core {
    struct scheduler scheduler;
    struct pipeline **by_name;    /* sorted */
    struct pipeline *last_routed; /* or NULL; calls come in runs */
    struct call_service *ledger;  /* or NULL */
    struct access access;
    bool stopping;
};

struct pipeline *core_find_pipeline(const struct core *core, struct carpool_text name);

/* Calls that core answers at once. */
void describe_answer(struct call *call, struct pipeline *const *pipelines, size_t count);
void delay_answer(struct pipeline *pipeline, struct call *call);
