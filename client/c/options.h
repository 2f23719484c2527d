/* Reading a caller's options. */
#pragma once

#include "client/carpool.h"

/* Nobody who names a certificate means to go without TLS. */
bool options_want_tls(const struct carpool_options *options);

/* A copy of `string`; NULL for NULL. False if memory ran out. */
[[nodiscard]] bool options_copy(const char **copy, const char *string);
