#include "server/log/line.h"

#include <ctype.h>
#include <time.h>
#include <unistr.h>

const char *log_level_name(enum log_level level)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};
    return names[level];
}

static void put_time(struct buffer *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char seconds[sizeof "2000-01-01T00:00:00"] = "";
    (void)strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    buffer_printf(out, "%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

/* Whether it could end the line, drive a terminal or reorder the text around it. */
static bool is_control(ucs4_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static void put_character(struct buffer *out, enum log_format format, ucs4_t character)
{
    if (character == '\n') {
        buffer_append_string(out, "\\n");
    } else if (is_control(character)) {
        buffer_printf(out, "\\u%04x", character);
    } else if (format == LOG_FORMAT_JSON && (character == '"' || character == '\\')) {
        buffer_printf(out, "\\%c", (char)character);
    } else {
        uint8_t bytes[4];
        buffer_append(out, bytes, (size_t)u8_uctomb(bytes, character, sizeof bytes));
    }
}

static void put_message(struct buffer *out, enum log_format format, const char *message)
{
    size_t size = strlen(message);
    /* The messages of libraries often end in a newline. */
    while (size > 0 && isspace((unsigned char)message[size - 1])) {
        size--;
    }
    for (size_t at = 0; at < size;) {
        ucs4_t character = 0; /* U+FFFD for bytes that are not UTF-8 */
        at += (size_t)u8_mbtouc(&character, (const uint8_t *)message + at, size - at);
        put_character(out, format, character);
    }
}

void log_line_put(struct buffer *out, enum log_format format, enum log_level level,
                  const char *message)
{
    if (format == LOG_FORMAT_JSON) {
        buffer_append_string(out, "{\"time\":\"");
        put_time(out);
        buffer_printf(out, "\",\"level\":\"%s\",\"message\":\"", log_level_name(level));
        put_message(out, format, message);
        buffer_append_string(out, "\"}\n");
    } else {
        put_time(out);
        buffer_printf(out, " %-5s ", log_level_name(level));
        put_message(out, format, message);
        buffer_append_string(out, "\n");
    }
}
