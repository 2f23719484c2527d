/* Which server a client talks to, and over which transport. The two libraries differ only here. */
#pragma once

#include "client/carpool.h"
#include "client/transport.h"

struct address {
    char *name; /* a socket's path or HOST:PORT; the holder frees it */
    struct transport *(*open)(const char *name);
};

/* False with errno set, as carpool_open describes. */
[[nodiscard]] bool address_choose(struct address *address, const struct carpool_options *options);
