/* The requests of `carpool bench`, made up from a pipeline's description. */
#pragma once

#include "client/cli/common/arguments.h"
#include "client/cli/common/description.h"

struct workload;

/* Borrows `description` and `arguments`. May read through `client`. NULL after complaining. */
struct workload *workload_new(const struct pipeline_description *description,
                              const struct arguments *arguments, struct carpool_client *client);

/* For a load_plan: a call for one random key. */
const struct carpool_request *workload_next(void *context);

void workload_free(struct workload *workload);
