/* Room on disk for what may not fit in memory. */
#pragma once

#include <stdio.h>

/* A file in TMPDIR that has no name, so it goes with the process however that ends. NULL after
 * complaining that it cannot make `what`. */
[[nodiscard]] FILE *scratch_open(const char *what);
