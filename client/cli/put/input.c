#include "client/cli/put/input.h"

#include <errno.h>
#include <unistd.h>

#include "client/cli/common/output.h"
#include "client/cli/put/scratch.h"
#include "proto/base/text.h"

struct input input_of(const struct arguments *arguments)
{
    return (struct input){
        .arguments = arguments,
        .lines = {.descriptor = STDIN_FILENO, .max_bytes = CARPOOL_MAX_REQUEST_BYTES},
    };
}

void input_free(struct input *input)
{
    if (input->lines.copy != NULL) {
        (void)fclose(input->lines.copy);
    }
    lines_free(&input->lines);
    buffer_free(&input->document);
    buffer_free(&input->rows);
}

/* The parser saw one line alone, so only its column means anything. */
static void drop_line_number(char *message)
{
    static const char line[] = "line 1, ";
    char *place = strrchr(message, '(');
    if (place != NULL && strncmp(place + 1, line, strlen(line)) == 0) {
        const char *column = place + 1 + strlen(line);
        memmove(place + 1, column, strlen(column) + 1);
    }
}

static const char *explain_bad_line(struct carpool_text line, char *parsers_message)
{
    if (memmem(line.data, line.size, "}\r{", 3) != NULL) {
        return "the lines end in CR alone: save the input with LF or CRLF";
    }
    drop_line_number(parsers_message);
    return parsers_message;
}

static struct piece parse(struct input *input, uint64_t line, struct carpool_text json)
{
    struct json_reading *reading = &input->reading;
    *reading = (struct json_reading){.shape = input->arguments->growing ? JSON_WRITE : JSON_WRITES};
    buffer_clear(&input->rows);
    if (!json_read_items(reading, json, &input->rows)) {
        const char *message =
            line > 0 ? explain_bad_line(json, reading->message) : reading->message;
        return (struct piece){.line = line, .status = reading->status, .message = message};
    }
    return (struct piece){
        .line = line,
        .rows = buffer_text(&input->rows),
        .row_count = reading->item_count,
        .is_list = reading->is_list,
    };
}

/* A first line that is a lone brace, or an array left open, cannot start JSON Lines. */
static enum layout layout_of(struct carpool_text first)
{
    const bool opens_array = first.data[0] == '[' && first.data[first.size - 1] != ']';
    return opens_array || text_is(first, "{") ? LAYOUT_DOCUMENT : LAYOUT_LINES;
}

bool input_find_layout(struct input *input, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    if (memchr(line.data, '\0', line.size) != NULL) {
        return complain("the input has NUL bytes, as UTF-16 does: save it as UTF-8");
    }
    if (content.size > 0) {
        input->layout = layout_of(content);
    }
    return input->layout != LAYOUT_DOCUMENT || !input->arguments->growing ||
           complain("--growing takes JSON Lines, with one object on each line");
}

static bool add_to_document(struct input *input, struct carpool_text line)
{
    buffer_append(&input->document, line.data, line.size);
    buffer_append_string(&input->document, "\n");
    if (input->document.failed) {
        return complain("out of memory");
    }
    return input->document.size <= CARPOOL_MAX_REQUEST_BYTES ||
           complain(INPUT_TOO_LARGE_MESSAGE ": give longer input as JSON Lines");
}

static enum input_result take_long_line(struct input *input, struct piece *piece)
{
    if (input->layout == LAYOUT_DOCUMENT) {
        complain(INPUT_TOO_LARGE_MESSAGE);
        return INPUT_FAILED;
    }
    input->layout = LAYOUT_LINES;
    *piece = (struct piece){.line = input->lines.number,
                            .status = CARPOOL_TOO_LARGE,
                            .message = INPUT_TOO_LARGE_MESSAGE};
    return INPUT_READY;
}

static enum input_result take_whole(struct input *input, struct carpool_text json,
                                    struct piece *piece)
{
    input->has_ended = true;
    *piece = parse(input, 0, json);
    return INPUT_READY;
}

static enum input_result take_from_lines(struct input *input, struct piece *piece)
{
    struct carpool_text line;
    enum line_result result = LINE_READY;
    while ((result = lines_take(&input->lines, &line)) == LINE_READY) {
        if ((input->layout == LAYOUT_UNSEEN && !input_find_layout(input, line)) ||
            (input->layout == LAYOUT_DOCUMENT && !add_to_document(input, line))) {
            return INPUT_FAILED;
        }
        if (input->layout == LAYOUT_LINES && lines_trim(line).size > 0) {
            *piece = parse(input, input->lines.number, line);
            return INPUT_READY;
        }
    }
    if (result != LINE_END) {
        return result == LINE_TOO_LONG ? take_long_line(input, piece) : INPUT_AWAITED;
    }
    return input->layout == LAYOUT_DOCUMENT
               ? take_whole(input, buffer_text(&input->document), piece)
               : INPUT_END;
}

enum input_result input_take(struct input *input, struct piece *piece)
{
    const char *argument = arguments_json(input->arguments);
    if (input->has_ended) {
        return INPUT_END;
    }
    return argument != NULL ? take_whole(input, text_of(argument), piece)
                            : take_from_lines(input, piece);
}

bool input_await(struct input *input, struct carpool_client *client)
{
    if (lines_await(&input->lines, client)) {
        return true;
    }
    const bool is_copys_fault = input->lines.copy != NULL && ferror(input->lines.copy);
    return complain("cannot %s: %s",
                    is_copys_fault ? "copy the input into TMPDIR" : "read the input",
                    strerror(errno));
}

bool input_start_copy(struct input *input)
{
    if (arguments_json(input->arguments) != NULL || input->lines.copy != NULL) {
        return true;
    }
    input->lines.copy = scratch_open("a copy of the input");
    input->lines.is_copying = input->lines.copy != NULL;
    return input->lines.is_copying;
}

void input_rewind(struct input *input)
{
    input->layout = LAYOUT_UNSEEN;
    input->has_ended = false;
    buffer_clear(&input->document);
    if (input->lines.copy != NULL) {
        lines_rewind(&input->lines);
    }
}

void input_end_copy(struct input *input)
{
    input_rewind(input);
    input->lines.is_copying = false;
}
