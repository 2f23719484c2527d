/* Gives core the identities of `access:`, and keeps their tokens equal to what the files hold.
 * Twice a second another thread reads each file by its path, which follows any way of replacing it.
 * An identity whose file has gone bad has no token until the file is good again. */
#pragma once

#include "server/config/config.h"

struct engine;
struct tokens;

/* Blocks. On failure returns NULL and sets `*error` to the line and the fix; the caller frees it.
 * Borrows `config`. */
[[nodiscard]] struct tokens *tokens_open(struct engine *engine, const struct config *config,
                                         char **error);

/* Once no call is left; before engine_free. Accepts NULL. */
void tokens_close(struct tokens *tokens);
