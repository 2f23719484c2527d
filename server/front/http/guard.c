#include "server/front/http/guard.h"

#include <netdb.h>

#include "proto/text.h"

/* Any port will do: a tunnel or a container may have changed it. */
static bool is_local_host(const struct listener *listener, struct carpool_text authority)
{
    const bool has_brackets = authority.data[0] == '[';
    const char *start = authority.data + has_brackets;
    const size_t size = strcspn(start, has_brackets ? "]" : ": \t");
    char host[NI_MAXHOST];
    if (size >= sizeof host) {
        return false;
    }
    memcpy(host, start, size);
    host[size] = '\0';
    return strcasecmp(host, listener->host) == 0 || strcasecmp(host, "localhost") == 0 ||
           address_is_loopback(host);
}

/* A proxy that ends TLS makes the scheme https. */
static bool is_own_origin(const struct head *head)
{
    static const char *const schemes[] = {"http://", "https://"};
    const struct carpool_text origin = head->headers[HEADER_ORIGIN];
    const struct carpool_text host = head->headers[HEADER_HOST];
    for (size_t i = 0; i < COUNT_OF(schemes) && host.size > 0; i++) {
        const size_t size = strlen(schemes[i]);
        if (origin.size == size + host.size && strncasecmp(origin.data, schemes[i], size) == 0 &&
            strncasecmp(origin.data + size, host.data, host.size) == 0) {
            return true;
        }
    }
    return false;
}

const char *guard_check(const struct listener *listener, const struct head *head)
{
    /* Another site's name, pointed at 127.0.0.1, would pass the tests of origin below. */
    if (listener->is_loopback && head_has(head, HEADER_HOST) &&
        !is_local_host(listener, head->headers[HEADER_HOST])) {
        return "the Host header is foreign: this listener answers only to localhost and "
               "loopback addresses";
    }
    if (head_has(head, HEADER_ORIGIN) && !is_own_origin(head)) {
        return "the Origin header is foreign: a page on another site may not use Carpool";
    }
    /* Links, images and scripts carry no Origin. */
    if (head_has(head, HEADER_SEC_FETCH_SITE) && !head_is(head, HEADER_SEC_FETCH_SITE, "none") &&
        !head_is(head, HEADER_SEC_FETCH_SITE, "same-origin")) {
        return "the Sec-Fetch-Site header is foreign: a page on another site may not use Carpool";
    }
    return NULL;
}
