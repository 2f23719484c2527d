#include "server/front/http/net/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "server/base/loopback.h"
#include "server/base/memory.h"
#include "server/config/config.h"
#include "server/log/log.h"

/* A name such as localhost may have an address of each family. Every client tries IPv4. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found)
{
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        if (each->ai_family == AF_INET) {
            return each;
        }
    }
    return found;
}

static bool bind_and_listen(struct http_listener *listener, const struct addrinfo *place)
{
    const int on = 1;
    listener->fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return listener->fd >= 0 &&
           setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           setsockopt(listener->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           bind(listener->fd, place->ai_addr, place->ai_addrlen) == 0 &&
           listen(listener->fd, SOMAXCONN) == 0;
}

static void learn_place(struct http_listener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getsockname(listener->fd, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    listener->is_loopback = loopback_is_host(text_of(host));
    const bool is_v6 = bound.ss_family == AF_INET6;
    log_info("HTTP listens on %s%s%s:%s", is_v6 ? "[" : "", host, is_v6 ? "]" : "", port);
}

/* NULL, or the cause. */
static const char *listen_on(struct http_listener *listener, const char *address)
{
    const struct carpool_text host = config_host_of(address);
    const char *port = host.data + host.size + 1;
    const int brackets = text_starts_with(host, "[") && host.data[host.size - 1] == ']';
    listener->host = memory_printf("%.*s", (int)host.size - 2 * brackets, host.data + brackets);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    const int failure = getaddrinfo(listener->host, port, &hints, &found);
    if (failure != 0) {
        return gai_strerror(failure);
    }
    const char *cause = bind_and_listen(listener, prefer_ipv4(found)) ? NULL : strerror(errno);
    freeaddrinfo(found);
    return cause;
}

char *listener_open(struct http_listener *listener, const char *address)
{
    *listener = (struct http_listener){.fd = -1};
    const char *cause = listen_on(listener, address);
    if (cause != NULL) {
        listener_free(listener);
        return memory_printf("HTTP cannot listen on %s: %s; set listen.http to another address",
                             address, cause);
    }
    learn_place(listener);
    return NULL;
}

void listener_stop(struct http_listener *listener)
{
    if (listener->fd >= 0) {
        close(listener->fd);
        listener->fd = -1;
    }
}

void listener_free(struct http_listener *listener)
{
    listener_stop(listener);
    free(listener->host);
    listener->host = NULL;
}
