#include "client/c/calls/numbering.h"

#include <stdlib.h>

#include "client/c/calls/encode.h"
#include "client/c/calls/in_doubt.h"
#include "client/c/connection/options.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/record/record.h"

/* The ledger forgets a name's lowest numbers first, so a quiet client must not fall far behind the
 * busy ones that share its name. */
#define BLOCK_LIFE_NS (600 * NS_PER_SECOND)
#define RETRY_GAP_NS NS_PER_SECOND

enum {
    DEFAULT_MESSAGE_WINDOW = 1 << 18, /* holds the longest list twice over */
    SEQUENCE_OFFSET = 2,              /* in an item: after its op and its flags */
};

bool numbering_open(struct client_numbering *numbering, const struct carpool_options *options)
{
    numbering->window.max_count = options->message_window ?: DEFAULT_MESSAGE_WINDOW;
    return options_copy(&numbering->producer, options->producer);
}

void numbering_close(struct client_numbering *numbering)
{
    free((char *)numbering->producer);
    message_window_free(&numbering->window);
}

/* ---- Numbering writes ---- */

bool numbering_has_enough(const struct client_numbering *numbering, const struct pending *call)
{
    return numbering->end - numbering->next >= call->unnumbered_count;
}

static struct request request_of(const struct pending *call)
{
    struct request request;
    (void)request_read(buffer_text(&call->record), &request); /* we wrote it */
    return request;
}

static struct message_sends *find_sends(const struct client_numbering *numbering,
                                        struct message_name name)
{
    return name.id.size > 0 ? message_window_find(&numbering->window, name) : NULL;
}

/* False if memory ran out. */
static bool choose(struct client_numbering *numbering, struct pending *call,
                   struct message_name name, int64_t *sequence)
{
    struct message_sends *sends = find_sends(numbering, name);
    if (sends != NULL) {
        *sequence = sends->sequence;
        call->is_in_doubt |= sends->count > 0;
        sends->count++;
        return true;
    }
    *sequence = numbering->next++;
    return name.id.size == 0 || message_window_add(&numbering->window, name, *sequence);
}

bool numbering_apply(struct client_numbering *numbering, struct pending *call)
{
    struct request request = request_of(call);
    struct carpool_text ids = buffer_text(&call->message_ids);
    while (call->unnumbered_count > 0) {
        const size_t start = call->record.size - request.items.size;
        struct request_item item;
        struct message_name name = {.pipeline = request.pipeline};
        wire_take_name(&ids, &name.id);
        if (!request_next_item(&request.items, &item) || item.sequence != ENCODE_UNNUMBERED) {
            continue;
        }
        if (!choose(numbering, call, name, &item.sequence)) {
            return false;
        }
        buffer_patch(&call->record, start + SEQUENCE_OFFSET, &item.sequence, sizeof item.sequence);
        call->unnumbered_count--;
    }
    return true;
}

bool numbering_recalls(const struct client_numbering *numbering, const struct pending *call)
{
    struct carpool_text ids = buffer_text(&call->message_ids);
    struct message_name name = {.pipeline = request_of(call).pipeline};
    while (call->unnumbered_count > 0 && wire_take_name(&ids, &name.id)) {
        const struct message_sends *sends = find_sends(numbering, name);
        if (sends != NULL && sends->count > 0) {
            return true;
        }
    }
    return false;
}

void numbering_note_answer(struct client_numbering *numbering, const struct pending *call,
                           const struct carpool_answer *answer)
{
    if (call->message_ids.size == 0 || call->unnumbered_count > 0) {
        return;
    }
    struct request request = request_of(call);
    struct carpool_text ids = buffer_text(&call->message_ids);
    struct message_name name = {.pipeline = request.pipeline};
    struct carpool_results results = answer->results;
    struct request_item item;
    while (wire_take_name(&ids, &name.id) && request_next_item(&request.items, &item)) {
        struct carpool_result result;
        const enum carpool_status status = carpool_results_next(&results, &result)
                                               ? result.outcome.status
                                               : answer->outcome.status;
        struct message_sends *sends = find_sends(numbering, name);
        if (sends != NULL && sends->sequence == item.sequence && status_denies_effect(status)) {
            sends->count--;
        }
    }
}

/* ---- Blocks ---- */

bool numbering_wants_block(const struct client_numbering *numbering, bool is_starved,
                           int64_t now_ns)
{
    const bool is_due =
        numbering->end - numbering->next < NUMBERING_BLOCK / 2 || now_ns >= numbering->stale_ns;
    return !numbering->is_asking && (is_starved || (is_due && now_ns >= numbering->retry_ns));
}

const struct carpool_request *numbering_ask(struct client_numbering *numbering)
{
    static const struct carpool_field count = {
        .name = {"count", sizeof "count" - 1},
        .value = {.type = CARPOOL_INTEGER, .integer = NUMBERING_BLOCK},
    };
    static const struct carpool_item item = {.fields = &count, .field_count = 1};
    static const struct carpool_request request = {
        .kind = CARPOOL_RESERVE_SEQUENCES, .items = &item, .item_count = 1};
    numbering->is_asking = true;
    return &request;
}

static struct carpool_outcome read_block(const struct carpool_answer *answer, int64_t *first)
{
    struct carpool_results results = answer->results;
    struct carpool_result result = {.outcome = answer->outcome};
    carpool_results_next(&results, &result);
    if (result.outcome.status != CARPOOL_OK) {
        return result.outcome;
    }
    struct carpool_row row;
    struct carpool_value value;
    if (!carpool_rows_next(&result.rows, &row) || !carpool_row_find(row, "first", &value) ||
        value.integer < 0 || value.integer > CARPOOL_MAX_SEQUENCE - NUMBERING_BLOCK) {
        return outcome_of(CARPOOL_INTERNAL, "the server reserved no usable numbers");
    }
    *first = value.integer;
    return result.outcome;
}

struct carpool_outcome numbering_take_block(struct client_numbering *numbering,
                                            const struct carpool_answer *answer, int64_t now_ns)
{
    int64_t first = 0;
    struct carpool_outcome outcome = read_block(answer, &first);
    numbering->is_asking = false;
    if (outcome.status != CARPOOL_OK) {
        numbering->retry_ns = now_ns + RETRY_GAP_NS;
        if (outcome.status == CARPOOL_UNKNOWN) {
            outcome = outcome_of(CARPOOL_UNAVAILABLE,
                                 "no sequence numbers could be reserved; not applied");
        }
        return outcome;
    }
    /* A block that adjoins the last one continues its range in the ledger. */
    numbering->next = first == numbering->end ? numbering->next : first;
    numbering->end = first + NUMBERING_BLOCK;
    numbering->stale_ns = now_ns + BLOCK_LIFE_NS;
    return outcome;
}

void numbering_distrust_block(struct client_numbering *numbering)
{
    numbering->stale_ns = 0;
}
