/* carpool put. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/import/import.h"
#include "proto/base/text.h"

struct put {
    struct input input;
    struct sender sender;
    struct import *import; /* NULL: each piece is sent as it comes */
};

static bool write_piece(struct put *put, const struct piece *piece)
{
    if (put->import != NULL) {
        return import_add(put->import, piece);
    }
    sender_send(&put->sender, &(struct part){.piece = *piece});
    return true;
}

static bool flush(struct put *put)
{
    return put->import == NULL || import_flush(put->import);
}

static bool await_input(struct put *put)
{
    if (lines_would_wait(&put->input.lines) && !flush(put)) {
        return false;
    }
    report_print(put->sender.report);
    return put->sender.report->must_stop || input_await(&put->input, put->sender.client);
}

/* True if it got to the end. */
static bool write_pieces(struct put *put)
{
    for (bool goes_on = true; goes_on;) {
        struct piece piece;
        const enum input_result result = input_take(&put->input, &piece);
        if (result == INPUT_END) {
            return flush(put);
        }
        if (result == INPUT_FAILED || put->sender.report->must_stop) {
            return false;
        }
        goes_on = result == INPUT_READY ? write_piece(put, &piece) : await_input(put);
    }
    return false;
}

static bool write_input(struct put *put)
{
    const bool has_all = write_pieces(put);
    sender_await_all(&put->sender);
    if (!has_all && put->input.layout == LAYOUT_LINES) {
        complain("stopped: nothing after line %" PRIu64 " was sent", put->sender.last_line);
    }
    return has_all;
}

static bool write_import(struct put *put)
{
    struct import import = {0};
    put->import = &import;
    const bool has_all = import_open(&import, &put->sender, &put->input)
                             ? write_input(put)
                             : complain("nothing was written");
    import_close(&import);
    put->import = NULL;
    return has_all;
}

/* One row cannot be written in part, so it needs no manifest: its producer is named after it. */
static bool write_once(struct put *put, struct carpool_text object)
{
    char producer[DIGEST_NAME_BYTES];
    struct input_digest digest;
    digest_begin(&digest, put->sender.arguments);
    digest_add_line(&digest, object);
    digest_name_producer(&digest, put->sender.arguments, producer);
    put->sender.producer = producer;
    const bool has_all = write_input(put);
    put->sender.producer = NULL;
    return has_all;
}

static bool write_as_asked(struct put *put, const char *json)
{
    if (put->sender.arguments->producer == NULL) {
        return write_input(put);
    }
    const bool is_object = json != NULL && text_starts_with(lines_trim(text_of(json)), "{");
    return is_object ? write_once(put, text_of(json)) : write_import(put);
}

enum exit_code put_run(struct carpool_client *client, const struct arguments *arguments)
{
    const char *json = arguments_json(arguments);
    struct put_report *report = report_new(json != NULL || arguments->return_row, json == NULL);
    struct put put = {
        .input = input_of(arguments),
        .sender = {.client = client, .arguments = arguments, .report = report},
    };
    if (json == NULL && isatty(STDIN_FILENO)) {
        complain("type one JSON object a line, then Ctrl-D");
    }
    const bool has_all = write_as_asked(&put, json);
    input_free(&put.input);
    items_free(&put.sender.items);
    return report_finish(report) && has_all ? EXIT_DONE : EXIT_FAILED;
}
