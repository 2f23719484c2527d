/* The socket that the HTTP door accepts from. */
#pragma once

#include <stdbool.h>

struct http_listener {
    int fd;     /* non-blocking; -1 once it is closed */
    char *host; /* as configured, without an IPv6 address's brackets */
    bool is_loopback;
    bool has_tls; /* set by the door */
};

/* Listens on HOST:PORT and logs where. NULL, or what went wrong, which the caller frees. */
[[nodiscard]] char *listener_open(struct http_listener *listener, const char *address);

/* Refuses further connections. */
void listener_stop(struct http_listener *listener);

void listener_free(struct http_listener *listener);
