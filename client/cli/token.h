/* The caller's token, which never comes from the command line. */
#pragma once

#include <stdbool.h>

/* The first line of `file` or, if that is NULL, CARPOOL_TOKEN. The caller frees `token`, which is
 * NULL if there is none. False after complaining. */
[[nodiscard]] bool token_find(const char *file, char **token);
