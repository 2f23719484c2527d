/* Lines from a descriptor, in bounded memory, for a program that also awaits answers. */
#pragma once

#include <stdio.h>

#include "client/carpool.h"
#include "proto/base/buffer.h"

/* Starts zeroed but for the first two; the next two may be set before anything is read. */
struct lines {
    int descriptor;
    size_t max_bytes; /* of one line */

    FILE *copy;      /* NULL, or what has been read, for lines_rewind; the caller's */
    bool is_copying; /* what is read now goes there too */

    bool is_replaying; /* from `copy` */
    bool descriptor_has_ended;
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

/* Starts again at the first line. All that was read must be in `copy`; when that has been read
 * again, the descriptor goes on. */
void lines_rewind(struct lines *lines);

/* Whether lines_await would wait for the descriptor. */
bool lines_would_wait(const struct lines *lines);

/* Without the BOM, which files that were joined have on later lines too, and the outer spaces. */
struct carpool_text lines_trim(struct carpool_text line);

void lines_free(struct lines *lines);
