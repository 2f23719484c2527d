/* Calls that core does not batch: those about jobs, and those about a producer. Core checks the
 * caller's rights, and then hands the whole call to a service. */
#pragma once

#include "server/core/call/item.h"
#include "server/core/schema/schema.h"

enum {
    SERVICE_TIMEOUT_US = 30 * 1000 * 1000,
};

/* Embed it. */
struct call_service {
    /* Borrows the call until service_hand_back, which may come at once. */
    void (*take)(struct call_service *service, struct call *call);
    /* Only a pipeline's jobs have these: they have work of their own, which shutdown waits for. */
    void (*stop)(struct call_service *service);
    bool (*is_done)(const struct call_service *service);
};

/* SERVICE_TIMEOUT_US, or the caller's own timeout if that is shorter. */
int64_t service_timeout_us(const struct call *call);

/* Checks the call's one item and makes its cells. OK, or what is wrong with it. */
struct carpool_outcome service_bind(struct call *call, const struct schema *schema);

/* Each copies the call's one result, in place of any earlier one. `fields` is a row, as row.h
 * writes them; the result is OVERLOADED instead if too many large answers are on their way. */
void service_set_row(struct call *call, struct carpool_text fields);
void service_set_failure(struct call *call, struct carpool_outcome failure);

/* Ends the call, with its `outcome` if that is not OK, and else with its result. */
void service_hand_back(struct call *call);
