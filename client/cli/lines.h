/* Lines from a descriptor, in bounded memory, for a program that also awaits answers. */
#pragma once

#include "client/carpool.h"
#include "proto/buffer.h"

/* Starts zeroed but for the first two. */
struct lines {
    int descriptor;
    size_t max_bytes; /* of one line */

    uint64_t number; /* of the last line taken, from 1 */
    bool has_ended;
    struct buffer bytes;
    size_t start;     /* of the next line in `bytes` */
    size_t searched;  /* no line ends before this */
    bool is_skipping; /* through the rest of a line that is too long */
};

enum line_result {
    LINE_READY,
    LINE_TOO_LONG,
    LINE_AWAITED,
    LINE_END,
};

/* The line comes without its newline, and lasts until lines_await. */
enum line_result lines_take(struct lines *lines, struct carpool_text *line);

/* Waits until there is input or `client`, which may be NULL, has work, and sees to both. False with
 * errno set. */
[[nodiscard]] bool lines_await(struct lines *lines, struct carpool_client *client);

/* Without the BOM, which files that were joined have on later lines too, and the outer spaces. */
struct carpool_text lines_trim(struct carpool_text line);

void lines_free(struct lines *lines);
