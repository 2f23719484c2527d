/* carpool put. Each line is one call, and calls on one client keep their order. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/items.h"
#include "client/cli/lines.h"
#include "client/cli/tally.h"
#include "proto/json_read.h"
#include "proto/text.h"

#define TOO_LARGE_MESSAGE "one line or document is at most 16 MiB and 100,000 rows"

enum layout {
    LAYOUT_UNSEEN,
    LAYOUT_LINES,
    LAYOUT_DOCUMENT, /* one object or array spread over lines, as editors and jq print it */
};

struct put {
    struct carpool_client *client;
    const struct arguments *arguments;
    struct tally *tally;
    struct buffer flat;
    struct items items;
    enum layout layout;
    struct buffer document;
};

static void await_answers(struct put *put)
{
    carpool_poll(put->client, -1);
    tally_report(put->tally);
}

static struct tally_entry *open_entry(struct put *put, uint64_t line)
{
    while (!tally_has_room(put->tally)) {
        await_answers(put);
    }
    return tally_open_entry(put->tally, line);
}

static enum carpool_status submit_flat(struct put *put, struct tally_entry *entry)
{
    const struct arguments *arguments = put->arguments;
    const bool expects = arguments->expected.type != CARPOOL_NULL;
    const struct carpool_item like = {
        .op = arguments->op,
        .return_row = arguments->return_row,
        .expected_version = expects ? &arguments->expected : NULL,
    };
    struct carpool_request request = {.kind = CARPOOL_UPDATE, .pipeline = arguments->pipeline};
    items_clear(&put->items);
    items_add_flat(&put->items, like, buffer_text(&put->flat));
    if (!items_finish(&put->items, &request)) {
        return CARPOOL_OVERLOADED;
    }
    for (;;) {
        const enum carpool_status status =
            carpool_submit(put->client, &request, tally_answer, entry);
        if (status != CARPOOL_OVERLOADED || carpool_pending(put->client) == 0) {
            return status;
        }
        await_answers(put);
    }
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

static void write_json(struct put *put, uint64_t line, struct carpool_text json)
{
    struct tally_entry *entry = open_entry(put, line);
    struct json_reading reading = {.shape = JSON_WRITES};
    buffer_clear(&put->flat);
    if (!json_read_items(&reading, json, &put->flat)) {
        if (line > 0) {
            drop_line_number(reading.message);
        }
        tally_reject(entry, reading.status, reading.message);
        return;
    }
    entry->item_count = reading.item_count;
    entry->is_list = reading.is_list;
    const enum carpool_status status = submit_flat(put, entry);
    if (status != CARPOOL_OK) {
        tally_reject(entry, status,
                     status == CARPOOL_TOO_LARGE ? TOO_LARGE_MESSAGE : "out of memory");
    }
}

static bool is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

/* Without the BOM, which files that were joined have on later lines too, and the spaces. */
static struct carpool_text trimmed(struct carpool_text line)
{
    if (line.size >= 3 && memcmp(line.data, "\xEF\xBB\xBF", 3) == 0) {
        line = (struct carpool_text){line.data + 3, line.size - 3};
    }
    while (line.size > 0 && is_space(line.data[0])) {
        line = (struct carpool_text){line.data + 1, line.size - 1};
    }
    while (line.size > 0 && is_space(line.data[line.size - 1])) {
        line.size--;
    }
    return line;
}

/* A first line that is a lone brace, or an array left open, cannot start JSON Lines. */
static enum layout layout_of(struct carpool_text first)
{
    const bool opens_array = first.data[0] == '[' && first.data[first.size - 1] != ']';
    return opens_array || text_is(first, "{") ? LAYOUT_DOCUMENT : LAYOUT_LINES;
}

/* False if there is no point in reading on. */
static bool take_line(struct put *put, uint64_t number, struct carpool_text line)
{
    const struct carpool_text content = trimmed(line);
    if (put->layout == LAYOUT_UNSEEN && memchr(line.data, '\0', line.size) != NULL) {
        return complain("the input has NUL bytes, as UTF-16 does: save it as UTF-8");
    }
    if (put->layout == LAYOUT_UNSEEN && content.size > 0) {
        put->layout = layout_of(content);
    }
    if (put->layout == LAYOUT_DOCUMENT) {
        buffer_append(&put->document, line.data, line.size);
        buffer_append_string(&put->document, "\n");
        return put->document.size <= CARPOOL_MAX_REQUEST_BYTES ||
               complain(TOO_LARGE_MESSAGE ": give longer input as JSON Lines");
    }
    if (content.size > 0) {
        write_json(put, number, line);
    }
    return true;
}

static bool take_long_line(struct put *put, uint64_t number)
{
    if (put->layout == LAYOUT_DOCUMENT) {
        return complain(TOO_LARGE_MESSAGE);
    }
    put->layout = LAYOUT_LINES;
    tally_reject(open_entry(put, number), CARPOOL_TOO_LARGE, TOO_LARGE_MESSAGE);
    return true;
}

static bool await_input(struct put *put, struct lines *lines)
{
    tally_report(put->tally);
    return put->tally->is_hopeless || lines_await(lines, put->client) ||
           complain("cannot read the input: %s", strerror(errno));
}

/* True if it got to the end. */
static bool take_lines(struct put *put, struct lines *lines)
{
    for (bool goes_on = true; goes_on && !put->tally->is_hopeless;) {
        struct carpool_text line;
        switch (lines_take(lines, &line)) {
        case LINE_READY:
            goes_on = take_line(put, lines->number, line);
            break;
        case LINE_TOO_LONG:
            goes_on = take_long_line(put, lines->number);
            break;
        case LINE_AWAITED:
            goes_on = await_input(put, lines);
            break;
        case LINE_END:
            return true;
        }
    }
    return false;
}

static void await_all(struct put *put)
{
    while (carpool_pending(put->client) > 0) {
        await_answers(put);
    }
}

static bool write_input(struct put *put)
{
    if (isatty(STDIN_FILENO)) {
        complain("type one JSON object a line, then Ctrl-D");
    }
    struct lines lines = {.descriptor = STDIN_FILENO, .max_bytes = CARPOOL_MAX_REQUEST_BYTES};
    const bool has_all = take_lines(put, &lines);
    lines_free(&lines);
    if (put->document.failed) {
        return complain("out of memory");
    }
    if (has_all && put->layout == LAYOUT_DOCUMENT) {
        write_json(put, 0, buffer_text(&put->document));
    }
    await_all(put);
    if (!has_all && put->layout == LAYOUT_LINES) {
        complain("stopped: nothing after line %" PRIu64 " was sent", lines.number);
    }
    return has_all;
}

enum exit_code put_run(struct carpool_client *client, const struct arguments *arguments)
{
    const bool has_json = arguments->operand_count > 0 && strcmp(arguments->operands[0], "-") != 0;
    struct put put = {
        .client = client,
        .arguments = arguments,
        .tally = tally_new(has_json || arguments->return_row, !has_json),
    };
    if (put.tally == NULL) {
        complain("out of memory");
        return EXIT_FAILED;
    }
    bool has_all = true;
    if (has_json) {
        write_json(&put, 0, text_of(arguments->operands[0]));
        await_all(&put);
    } else {
        has_all = write_input(&put);
    }
    buffer_free(&put.flat);
    buffer_free(&put.document);
    items_free(&put.items);
    return tally_finish(put.tally) && has_all ? EXIT_DONE : EXIT_FAILED;
}
