#include "client/cli/put/sender.h"

static void await_answers(struct sender *sender)
{
    carpool_poll(sender->client, -1);
    report_print(sender->report);
}

static enum carpool_status submit(struct sender *sender, const struct part *part,
                                  struct report_entry *entry)
{
    const struct arguments *arguments = sender->arguments;
    const bool expects = arguments->expected.type != CARPOOL_NULL;
    const struct carpool_item like = {
        .op = arguments->op,
        .return_row = arguments->return_row,
        .expected_version = expects ? &arguments->expected : NULL,
    };
    struct carpool_request request = {
        .kind = CARPOOL_UPDATE, .pipeline = arguments->pipeline, .producer = sender->producer};
    items_clear(&sender->items);
    items_add_flat(&sender->items, like, part->piece.rows);
    if (sender->producer != NULL) {
        items_number(&sender->items, part->first_sequence);
    }
    if (!items_finish(&sender->items, &request)) {
        return CARPOOL_OVERLOADED;
    }
    for (;;) {
        const enum carpool_status status =
            carpool_submit(sender->client, &request, report_answer, entry);
        if (status != CARPOOL_OVERLOADED || carpool_pending(sender->client) == 0) {
            return status;
        }
        await_answers(sender);
    }
}

void sender_send(struct sender *sender, const struct part *part)
{
    const struct piece *piece = &part->piece;
    if (!report_has_room(sender->report)) {
        report_print(sender->report);
    }
    while (!report_has_room(sender->report)) {
        await_answers(sender);
    }
    struct report_entry *entry = report_open_entry(sender->report, piece->line);
    sender->last_line = piece->line;
    if (piece->status != CARPOOL_OK) {
        report_reject(entry, piece->status, piece->message);
        return;
    }
    entry->first_item = part->first_row;
    entry->item_count = piece->row_count;
    entry->is_list = piece->is_list;
    if (part->is_written) {
        report_skip(entry);
        return;
    }
    const enum carpool_status status = submit(sender, part, entry);
    if (status != CARPOOL_OK) {
        report_reject(entry, status,
                      status == CARPOOL_TOO_LARGE ? INPUT_TOO_LARGE_MESSAGE : "out of memory");
    }
}

void sender_await_all(struct sender *sender)
{
    while (carpool_pending(sender->client) > 0) {
        await_answers(sender);
    }
}
