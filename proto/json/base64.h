/* Bytes as text, in base64 with the standard alphabet and padding. */
#pragma once

#include "proto/base/buffer.h"

void base64_put(struct buffer *out, struct carpool_text bytes);

/* Skips line breaks. `bytes` needs room for `text.size`. False if the text is not base64. */
[[nodiscard]] bool base64_read(struct carpool_text text, char *bytes, size_t *size);
