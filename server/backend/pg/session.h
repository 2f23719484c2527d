/* Opening a connection, and the settings that every statement of ours relies on. */
#pragma once

#include <libpq-fe.h>

#include "server/config/config.h"

/* UTC and ISO make times parse and print alike everywhere, and extra_float_digits keeps every
 * digit. A statement is planned once for all batch sizes, and never as a scan of the whole table,
 * which would outlive a small table's growth. A backend that we have left ends by itself. */
#define SESSION_SETTINGS(is_local)                                         \
    "set_config('TimeZone', 'UTC', " is_local "), "                        \
    "set_config('DateStyle', 'ISO', " is_local "), "                       \
    "set_config('extra_float_digits', '3', " is_local "), "                \
    "set_config('bytea_output', 'hex', " is_local "), "                    \
    "set_config('jit', 'off', " is_local "), "                             \
    "set_config('plan_cache_mode', 'force_generic_plan', " is_local "), "  \
    "set_config('enable_seqscan', 'off', " is_local "), "                  \
    "set_config('client_connection_check_interval', '1s', " is_local "), " \
    "set_config('idle_in_transaction_session_timeout', '30s', " is_local ")"

/* Blocks. Behind a pooler the settings are left for each transaction to make. On failure returns
 * NULL and sets `*error` to one line; the caller frees it. */
[[nodiscard]] PGconn *session_open(const struct config *config, char **error);
