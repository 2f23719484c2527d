/* What the library's own files need of a client, beyond carpool.h. */
#pragma once

#include "client/carpool.h"

/* Makes the carpool_poll under way, or the next, return early. Safe from any thread. */
void client_interrupt(const struct carpool_client *client);

bool client_is_in_callback(const struct carpool_client *client);

/* Says that no call in flight was meant to come before another. */
void client_waive_order(struct carpool_client *client);
