/* The memory that one client shares with the server: a memfd whose size is sealed, so that neither
 * can take a mapped page away from the other. It is freed when both have unmapped it. */
#pragma once

#include "shm/layout.h"

/* A descriptor for a new segment, or -1 with errno set. */
[[nodiscard]] int segment_create(void);

/* NULL with errno set; EPROTO if it is not a sealed segment of this layout's size. The mapping
 * does not need the descriptor to stay open. */
[[nodiscard]] struct segment *segment_map(int descriptor);

void segment_unmap(struct segment *segment);
