/* The caller's token, which never comes from the command line. */
#pragma once

#include <stdbool.h>

/* From `file` or, if that is NULL, from CARPOOL_TOKEN. `token` lasts for the life of the program,
 * and is NULL if there is none. False after complaining. */
[[nodiscard]] bool token_find(const char *file, const char **token);
