#include "client/cli/lines.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "proto/text.h"

enum {
    READ_BYTES = 64 << 10,
};

static enum line_result take_until(struct lines *lines, size_t end, struct carpool_text *line)
{
    *line = (struct carpool_text){lines->bytes.data + lines->start, end - lines->start};
    const bool is_too_long = lines->is_skipping || line->size > lines->max_bytes;
    lines->start = end < lines->bytes.size ? end + 1 : end;
    lines->searched = lines->start;
    lines->is_skipping = false;
    lines->number++;
    return is_too_long ? LINE_TOO_LONG : LINE_READY;
}

enum line_result lines_take(struct lines *lines, struct carpool_text *line)
{
    const struct buffer *bytes = &lines->bytes;
    if (lines->searched < bytes->size) {
        const char *end =
            memchr(bytes->data + lines->searched, '\n', bytes->size - lines->searched);
        if (end != NULL) {
            return take_until(lines, (size_t)(end - bytes->data), line);
        }
        lines->searched = bytes->size;
    }
    if (!lines->has_ended) {
        return LINE_AWAITED;
    }
    const bool has_last = lines->start < bytes->size || lines->is_skipping;
    return has_last ? take_until(lines, bytes->size, line) : LINE_END;
}

static void discard_taken(struct lines *lines)
{
    struct buffer *bytes = &lines->bytes;
    if (lines->searched - lines->start > lines->max_bytes) {
        lines->is_skipping = true;
        lines->start = lines->searched;
    }
    if (lines->start > 0) {
        bytes->size -= lines->start;
        lines->searched -= lines->start;
        memmove(bytes->data, bytes->data + lines->start, bytes->size);
        lines->start = 0;
    }
}

static bool read_more(struct lines *lines)
{
    struct buffer *bytes = &lines->bytes;
    discard_taken(lines);
    if (!buffer_grow(bytes, READ_BYTES)) {
        return false;
    }
    const ssize_t size = read(lines->descriptor, bytes->data + bytes->size, READ_BYTES);
    if (size < 0) {
        return errno == EINTR || errno == EAGAIN;
    }
    bytes->size += (size_t)size;
    lines->has_ended = size == 0;
    return true;
}

bool lines_await(struct lines *lines, struct carpool_client *client)
{
    struct pollfd watched[] = {
        {.fd = lines->descriptor, .events = POLLIN},
        {.fd = client != NULL ? carpool_descriptor(client) : -1, .events = POLLIN},
    };
    if (poll(watched, COUNT_OF(watched), -1) < 0) {
        return errno == EINTR;
    }
    if (watched[1].revents != 0) {
        carpool_poll(client, 0);
    }
    return watched[0].revents == 0 || read_more(lines);
}

struct carpool_text lines_trim(struct carpool_text line)
{
    return text_trim(text_without_bom(line));
}

void lines_free(struct lines *lines)
{
    buffer_free(&lines->bytes);
}
