/* What the library's own files need of a client, beyond carpool.h. */
#pragma once

#include "client/carpool.h"

/* Makes the carpool_poll under way, or the next, return early. Safe from any thread. */
void client_interrupt(const struct carpool_client *client);

bool client_is_in_callback(const struct carpool_client *client);
