#include "server/ops/traceparent.h"

#include <string.h>

enum {
    VERSION_DIGITS = 2,
    TRACE_ID_AT = VERSION_DIGITS + 1,
    TRACE_ID_DIGITS = 2 * TRACE_ID_BYTES,
    PARENT_ID_AT = TRACE_ID_AT + TRACE_ID_DIGITS + 1,
    PARENT_ID_DIGITS = 2 * SPAN_ID_BYTES,
    FLAGS_AT = PARENT_ID_AT + PARENT_ID_DIGITS + 1,
    FLAGS_DIGITS = 2,
    HEADER_BYTES = FLAGS_AT + FLAGS_DIGITS,
    FLAG_SAMPLED = 0x01,
};

/* No early exit, so that the compiler tests many digits at once: every call that brings a header
 * passes here, sampled or not. */
static inline bool is_hexadecimal(const char *digits, size_t count)
{
    uint8_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        wrong |= ((uint8_t)(digits[i] - '0') > 9) & ((uint8_t)(digits[i] - 'a') > 5);
    }
    return wrong == 0;
}

static inline bool is_id(const char *digits, size_t count)
{
    static const char zeros[] = "00000000000000000000000000000000";
    return digits[-1] == '-' && is_hexadecimal(digits, count) && memcmp(digits, zeros, count) != 0;
}

/* Version 00 ends after the flags. A later one may go on, after a dash. */
static bool ends_well(struct carpool_text header)
{
    return header.size == HEADER_BYTES ||
           (memcmp(header.data, "00", VERSION_DIGITS) != 0 && header.data[HEADER_BYTES] == '-');
}

bool traceparent_is_valid(struct carpool_text header)
{
    const char *text = header.data;
    return header.size >= HEADER_BYTES && ends_well(header) &&
           is_hexadecimal(text, VERSION_DIGITS) && memcmp(text, "ff", VERSION_DIGITS) != 0 &&
           is_id(text + TRACE_ID_AT, TRACE_ID_DIGITS) &&
           is_id(text + PARENT_ID_AT, PARENT_ID_DIGITS) && text[FLAGS_AT - 1] == '-' &&
           is_hexadecimal(text + FLAGS_AT, FLAGS_DIGITS);
}

static unsigned digit_value(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

static uint8_t byte_at(const char *digits, size_t index)
{
    return (uint8_t)(digit_value(digits[2 * index]) << 4 | digit_value(digits[2 * index + 1]));
}

bool traceparent_is_sampled(struct carpool_text header)
{
    return (byte_at(header.data + FLAGS_AT, 0) & FLAG_SAMPLED) != 0;
}

struct span_context traceparent_context(struct carpool_text header)
{
    struct span_context context;
    for (size_t i = 0; i < TRACE_ID_BYTES; i++) {
        context.trace_id[i] = byte_at(header.data + TRACE_ID_AT, i);
    }
    for (size_t i = 0; i < SPAN_ID_BYTES; i++) {
        context.span_id[i] = byte_at(header.data + PARENT_ID_AT, i);
    }
    return context;
}

uint64_t traceparent_randomness(struct carpool_text header)
{
    uint64_t bits = 0;
    for (size_t i = TRACE_ID_BYTES - sizeof bits; i < TRACE_ID_BYTES; i++) {
        bits = bits << 8 | byte_at(header.data + TRACE_ID_AT, i);
    }
    return bits;
}
