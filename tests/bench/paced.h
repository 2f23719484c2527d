/* An open loop of load: calls are due at random moments, whether or not earlier ones are answered.
 */
#pragma once

#include "client/cli/bench/load.h"

/* Like load_run, for single-item calls at a mean of `rate` a second. A call is timed from when it
 * was due, so one that finds the plan's `in_flight` used up counts its wait for a place too. */
void paced_run(struct carpool_client *client, const struct load_plan *plan, double rate,
               struct load_report *report);
