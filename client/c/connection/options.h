/* Reading a caller's options. */
#pragma once

#include "client/carpool.h"

enum {
    OPTIONS_MAX_NAME_BYTES = 200, /* of a producer, and of a message id */
};

/* True if `tls` is set, or any option that only TLS uses. */
bool options_want_tls(const struct carpool_options *options);

/* A copy of `string`; NULL for NULL. False if memory ran out. */
[[nodiscard]] bool options_copy(const char **copy, const char *string);
