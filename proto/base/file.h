/* Reading a small file whole. */
#pragma once

#include <stddef.h>

/* The contents with a NUL after them, for the caller to free. No other copy is made, so wiping this
 * one is enough. NULL with errno set, to EFBIG if there are more than `max_bytes`. */
[[nodiscard]] char *file_read(const char *path, size_t max_bytes, size_t *size);
