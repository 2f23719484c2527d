#include "proto/json/base64.h"

#include <nettle/base64.h>

void base64_put(struct buffer *out, struct carpool_text bytes)
{
    char *place = buffer_extend(out, BASE64_ENCODE_RAW_LENGTH(bytes.size));
    if (place != NULL && bytes.size > 0) {
        base64_encode_raw(place, bytes.size, (const uint8_t *)bytes.data);
    }
}

bool base64_read(struct carpool_text text, char *bytes, size_t *size)
{
    /* nettle would skip any space, but one may be a "+" that a URL has lost. */
    for (const char *space = " \t\v\f"; *space != '\0' && text.size > 0; space++) {
        if (memchr(text.data, *space, text.size) != NULL) {
            return false;
        }
    }
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    return base64_decode_update(&state, size, (uint8_t *)bytes, text.size, text.data) &&
           base64_decode_final(&state) && state.padding <= 2;
}
