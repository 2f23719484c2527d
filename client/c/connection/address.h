/* Which server a client talks to, as whom, and over which transport. The two libraries differ only
 * here. */
#pragma once

#include "client/c/transport/transport.h"
#include "client/carpool.h"

struct server_address {
    struct endpoint endpoint; /* its strings are the address's own */
    struct transport *(*connect)(const struct endpoint *endpoint);
};

/* For a zeroed address. False with errno set, as carpool_open describes. Free it either way. */
[[nodiscard]] bool address_choose(struct server_address *address,
                                  const struct carpool_options *options);

void address_free(struct server_address *address);
