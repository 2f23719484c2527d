/* `tls` and `access`, and the rule that a door beyond loopback has both. */
#pragma once

#include "server/config/values.h"

value_reader security_read_tls;    /* struct tls_config */
value_reader security_read_access; /* struct config */
value_reader security_read_rights; /* struct names, which may be none */

/* Once the whole config is read: NULL, or the mistake, which the caller frees. */
[[nodiscard]] char *security_check(const struct config *config);
