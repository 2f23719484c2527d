#include "server/base/loopback.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

static bool is_address(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1) {
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    return inet_pton(AF_INET6, host, &v6) == 1 &&
           (IN6_IS_ADDR_LOOPBACK(&v6) ||
            (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
}

bool loopback_is_host(struct carpool_text host)
{
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']') {
        host = (struct carpool_text){host.data + 1, host.size - 2};
    }
    char name[INET6_ADDRSTRLEN] = "";
    if (host.size >= sizeof name) {
        return false;
    }
    memcpy(name, host.data, host.size);
    return strcasecmp(name, "localhost") == 0 || is_address(name);
}
