/* The settings that every statement of ours relies on. */
#pragma once

/* A select list that makes them, for the session or, if `is_local`, for the transaction.
 *
 * - ISO makes times print alike everywhere, and leaves the order of day and month as it is. The
 *   time zone stays the connection's own. The next two keep every digit.
 * - A statement is planned once for all batch sizes, and goes straight to the index: a scan of the
 *   whole table would outlive a small table's growth.
 * - A backend that we have left ends by itself.
 * - A role named carpool has our own schema first in its default path, where our tables would hide
 *   the user's tables of the same names. It goes last. */
#define SESSION_SETTINGS(is_local)                                                         \
    "set_config('DateStyle', 'ISO', " is_local "), "                                       \
    "set_config('extra_float_digits', '3', " is_local "), "                                \
    "set_config('bytea_output', 'hex', " is_local "), "                                    \
    "set_config('jit', 'off', " is_local "), "                                             \
    "set_config('plan_cache_mode', 'force_generic_plan', " is_local "), "                  \
    "set_config('enable_seqscan', 'off', " is_local "), "                                  \
    "set_config('enable_bitmapscan', 'off', " is_local "), "                               \
    "set_config('client_connection_check_interval', '1s', " is_local "), "                 \
    "set_config('idle_in_transaction_session_timeout', '30s', " is_local "), "             \
    "CASE WHEN current_user = 'carpool' THEN set_config('search_path', concat_ws(', ', "   \
    "  (SELECT string_agg(quote_ident(s), ', ') FROM unnest(current_schemas(false)) AS s " \
    "   WHERE s <> 'carpool'), 'carpool'), " is_local ") END"
