#include "server/backend/redis/address.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "server/base/memory.h"

#define UNIX_SCHEME "unix://"

enum {
    DEFAULT_PORT = 6379,
};

/* NULL if it is absent or empty. */
static const char *part_of(CURLU *parsed, CURLUPart which, struct arena *arena)
{
    char *part = NULL;
    const bool is_given =
        curl_url_get(parsed, which, &part, CURLU_URLDECODE) == CURLUE_OK && part[0] != '\0';
    const char *copy = is_given ? arena_printf(arena, "%s", part).data : NULL;
    curl_free(part);
    return copy;
}

static bool read_parts(CURLU *parsed, struct arena *arena, struct redis_address *address)
{
    const char *host = part_of(parsed, CURLUPART_HOST, arena);
    const char *port = part_of(parsed, CURLUPART_PORT, arena);
    const char *path = part_of(parsed, CURLUPART_PATH, arena);
    if (host == NULL || path == NULL || part_of(parsed, CURLUPART_QUERY, arena) != NULL) {
        return false;
    }
    *address = (struct redis_address){
        .host = host[0] == '[' ? arena_printf(arena, "%.*s", (int)strlen(host) - 2, host + 1).data
                               : host,
        .port = port != NULL ? (int)strtol(port, NULL, 10) : DEFAULT_PORT,
        .user = part_of(parsed, CURLUPART_USER, arena),
        .password = part_of(parsed, CURLUPART_PASSWORD, arena),
        .database = path[1] != '\0' ? path + 1 : NULL,
    };
    return strspn(path + 1, "0123456789") == strlen(path + 1) &&
           (address->user == NULL || address->password != NULL);
}

const char *redis_address_parse(const char *url, struct arena *arena, struct redis_address *address)
{
    if (text_starts_with(text_of(url), UNIX_SCHEME "/")) {
        *address = (struct redis_address){.path = url + strlen(UNIX_SCHEME)};
        return NULL;
    }
    if (text_starts_with(text_of(url), "rediss:")) {
        return "`redis` cannot use TLS; reach it with redis:// through a local proxy or a mesh";
    }
    CURLU *parsed = curl_url();
    memory_require(parsed != NULL);
    const bool is_read =
        text_starts_with(text_of(url), "redis://") &&
        curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK &&
        read_parts(parsed, arena, address);
    curl_url_cleanup(parsed);
    return is_read
               ? NULL
               : "`redis` must be redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER] or unix:///PATH";
}
