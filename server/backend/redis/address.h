/* Where a Redis is, from its URL: redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER] or unix:///PATH.
 */
#pragma once

#include "server/base/arena.h"

/* A text that was not given is NULL. */
struct redis_address {
    const char *path;
    const char *host;
    int port;
    const char *user;
    const char *password;
    const char *database;
};

/* NULL, or what is wrong; that never repeats the URL. The texts are put in `arena`. */
const char *redis_address_parse(const char *url, struct arena *arena,
                                struct redis_address *address);
