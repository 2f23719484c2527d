/* carpool put. Each line is one call, and calls on one client keep their order. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/import.h"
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
    struct import import; /* unnamed without --producer */
    int64_t next_sequence;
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
    /* A bad line keeps its number too, so that it can be mended without moving the later ones. */
    if (put->arguments->growing) {
        put->next_sequence = (int64_t)put->tally->opened_count;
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
    struct carpool_request request = {
        .kind = CARPOOL_UPDATE, .pipeline = arguments->pipeline, .producer = put->import.name};
    items_clear(&put->items);
    items_add_flat(&put->items, like, buffer_text(&put->flat));
    if (arguments->producer != NULL) {
        items_number(&put->items, &put->next_sequence);
    }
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
    struct json_reading reading = {.shape = put->arguments->growing ? JSON_WRITE : JSON_WRITES};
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

/* A first line that is a lone brace, or an array left open, cannot start JSON Lines. */
static enum layout layout_of(struct carpool_text first)
{
    const bool opens_array = first.data[0] == '[' && first.data[first.size - 1] != ']';
    return opens_array || text_is(first, "{") ? LAYOUT_DOCUMENT : LAYOUT_LINES;
}

/* False if there is no point in reading on. */
static bool take_line(struct put *put, uint64_t number, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    if (put->layout == LAYOUT_UNSEEN && memchr(line.data, '\0', line.size) != NULL) {
        return complain("the input has NUL bytes, as UTF-16 does: save it as UTF-8");
    }
    if (put->layout == LAYOUT_UNSEEN && content.size > 0) {
        put->layout = layout_of(content);
    }
    if (put->layout == LAYOUT_DOCUMENT && put->arguments->growing) {
        return complain("--growing takes JSON Lines, with one object on each line");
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

static bool write_lines(struct put *put, int descriptor)
{
    struct lines lines = {.descriptor = descriptor, .max_bytes = CARPOOL_MAX_REQUEST_BYTES};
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

static bool write_input(struct put *put)
{
    if (isatty(STDIN_FILENO)) {
        complain("type one JSON object a line, then Ctrl-D");
    }
    if (put->arguments->growing) {
        import_name_growing(&put->import, put->arguments);
    }
    if (put->arguments->producer == NULL || put->arguments->growing) {
        return write_lines(put, STDIN_FILENO);
    }
    FILE *copy = import_name_input(&put->import, put->arguments);
    if (copy == NULL) {
        return false;
    }
    const bool has_all = write_lines(put, fileno(copy));
    (void)fclose(copy);
    return has_all;
}

static void write_argument(struct put *put, struct carpool_text json)
{
    if (put->arguments->producer != NULL) {
        import_name_text(&put->import, put->arguments, json);
    }
    write_json(put, 0, json);
    await_all(put);
}

enum exit_code put_run(struct carpool_client *client, const struct arguments *arguments)
{
    const bool has_json = arguments_json(arguments) != NULL;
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
        write_argument(&put, text_of(arguments_json(arguments)));
    } else {
        has_all = write_input(&put);
    }
    buffer_free(&put.flat);
    buffer_free(&put.document);
    items_free(&put.items);
    return tally_finish(put.tally) && has_all ? EXIT_DONE : EXIT_FAILED;
}
