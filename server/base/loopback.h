/* Which hosts are this machine and no other. Any thread. */
#pragma once

#include "proto/carpool_types.h"

/* True for `localhost` and for a loopback address, with or without brackets. Looks no name up. */
bool loopback_is_host(struct carpool_text host);
