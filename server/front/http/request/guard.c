#include "server/front/http/request/guard.h"

#include "proto/base/text.h"
#include "server/base/loopback.h"

static struct carpool_text without_port(struct carpool_text authority)
{
    const char *colon = memrchr(authority.data, ':', authority.size);
    if (colon != NULL && authority.data[authority.size - 1] != ']') {
        authority.size = (size_t)(colon - authority.data);
    }
    return authority;
}

/* Any port will do: a tunnel or a container may have changed it. */
static bool is_local_host(const struct http_listener *listener, struct carpool_text authority)
{
    const struct carpool_text host = without_port(authority);
    return loopback_is_host(host) || text_equal_in_any_case(host, text_of(listener->host));
}

static bool is_origin_of_host(const struct head *head, const char *scheme)
{
    const struct carpool_text origin = head->headers[HEADER_ORIGIN];
    const struct carpool_text host = head->headers[HEADER_HOST];
    const size_t size = strlen(scheme);
    return host.size > 0 && origin.size == size + host.size &&
           strncasecmp(origin.data, scheme, size) == 0 &&
           strncasecmp(origin.data + size, host.data, host.size) == 0;
}

/* A proxy that ends TLS makes the scheme https for a plain listener too. */
static bool is_own_origin(const struct http_listener *listener, const struct head *head)
{
    return is_origin_of_host(head, "https://") ||
           (!listener->has_tls && is_origin_of_host(head, "http://"));
}

/* A link may lead to the page, which holds no data and cannot be framed. */
static bool is_for_page(const struct head *head)
{
    return head->method == METHOD_GET && strcmp(head->path, "/") == 0;
}

const char *guard_check(const struct http_listener *listener, const struct head *head)
{
    /* Another site's name, pointed at 127.0.0.1, would pass the tests of origin below. Under TLS
     * the browser has checked the name against our certificate. */
    if (listener->is_loopback && !listener->has_tls && head_has(head, HEADER_HOST) &&
        !is_local_host(listener, head->headers[HEADER_HOST])) {
        return "the Host header is foreign: this listener answers only to localhost and "
               "loopback addresses";
    }
    if (head_has(head, HEADER_ORIGIN) && !is_own_origin(listener, head)) {
        return "the Origin header is foreign: a page on another site may not use Carpool";
    }
    /* Links, images and scripts carry no Origin. */
    if (head_has(head, HEADER_SEC_FETCH_SITE) && !head_is(head, HEADER_SEC_FETCH_SITE, "none") &&
        !head_is(head, HEADER_SEC_FETCH_SITE, "same-origin") && !is_for_page(head)) {
        return "the Sec-Fetch-Site header is foreign: a page on another site may not use Carpool";
    }
    return NULL;
}
