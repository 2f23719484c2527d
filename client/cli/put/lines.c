#include "client/cli/put/lines.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "proto/base/text.h"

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

/* Both return what read does. */

static ssize_t read_descriptor(struct lines *lines, char *place)
{
    const ssize_t size = read(lines->descriptor, place, READ_BYTES);
    lines->descriptor_has_ended = size == 0;
    if (size > 0 && lines->is_copying &&
        (fwrite(place, (size_t)size, 1, lines->copy) != 1 || fflush(lines->copy) != 0)) {
        return -1;
    }
    return size;
}

static ssize_t read_copy(struct lines *lines, char *place)
{
    const size_t size = fread(place, 1, READ_BYTES, lines->copy);
    lines->is_replaying = size > 0;
    return ferror(lines->copy) ? -1 : (ssize_t)size;
}

static bool read_more(struct lines *lines)
{
    struct buffer *bytes = &lines->bytes;
    discard_taken(lines);
    if (!buffer_grow(bytes, READ_BYTES)) {
        return false;
    }
    char *place = bytes->data + bytes->size;
    const ssize_t size =
        lines->is_replaying ? read_copy(lines, place) : read_descriptor(lines, place);
    if (size < 0) {
        return errno == EINTR || errno == EAGAIN;
    }
    bytes->size += (size_t)size;
    lines->has_ended = lines->descriptor_has_ended && !lines->is_replaying;
    return true;
}

bool lines_await(struct lines *lines, struct carpool_client *client)
{
    if (lines->is_replaying) {
        if (client != NULL) {
            carpool_poll(client, 0);
        }
        return read_more(lines);
    }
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

void lines_rewind(struct lines *lines)
{
    (void)fseek(lines->copy, 0, SEEK_SET);
    buffer_clear(&lines->bytes);
    lines->is_replaying = true;
    lines->number = 0;
    lines->has_ended = false;
    lines->start = 0;
    lines->searched = 0;
    lines->is_skipping = false;
}

bool lines_would_wait(const struct lines *lines)
{
    return !lines->is_replaying &&
           poll(&(struct pollfd){.fd = lines->descriptor, .events = POLLIN}, 1, 0) == 0;
}

struct carpool_text lines_trim(struct carpool_text line)
{
    return text_trim(text_without_bom(line));
}

void lines_free(struct lines *lines)
{
    buffer_free(&lines->bytes);
}
