/* What `put` is to write, as pieces of rows. A piece is a line of JSON Lines, or a whole document
 * or argument. */
#pragma once

#include "client/cli/common/arguments.h"
#include "client/cli/put/lines.h"
#include "proto/json/read.h"

#define INPUT_TOO_LARGE_MESSAGE "one line or document is at most 16 MiB and 100,000 rows"

/* Borrows from the input, until its next piece. */
struct piece {
    uint64_t line;              /* 0 if it is the whole input */
    enum carpool_status status; /* unless OK, it could not be read, and has only a `message` */
    const char *message;
    struct carpool_text rows; /* for request_next_item */
    uint32_t row_count;
    bool is_list;
};

enum layout {
    LAYOUT_UNSEEN,
    LAYOUT_LINES,
    LAYOUT_DOCUMENT, /* one object or array spread over lines, as editors and jq print it */
};

struct input {
    const struct arguments *arguments;
    struct lines lines; /* of standard input, unless there is an argument */
    enum layout layout;
    bool has_ended;
    struct buffer document;
    struct buffer rows;
    struct json_reading reading;
};

enum input_result {
    INPUT_READY,
    INPUT_AWAITED, /* call input_await, then try again */
    INPUT_END,
    INPUT_FAILED, /* it has complained */
};

struct input input_of(const struct arguments *arguments);
void input_free(struct input *input);

enum input_result input_take(struct input *input, struct piece *piece);

/* For one who takes the lines directly: give it each until the layout is seen. False after
 * complaining that the input is of no use. */
[[nodiscard]] bool input_find_layout(struct input *input, struct carpool_text line);

/* As lines_await, but false after complaining. */
[[nodiscard]] bool input_await(struct input *input, struct carpool_client *client);

/* Before anything is read: keeps a private copy of what will be, which nobody can change, so that
 * input_rewind works. False after complaining. */
[[nodiscard]] bool input_start_copy(struct input *input);

void input_rewind(struct input *input);

/* Rewinds for the last time, so that the copy need not grow. */
void input_end_copy(struct input *input);
