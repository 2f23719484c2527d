#include "client/cli/import/import.h"

#include <inttypes.h>

#include "client/cli/common/output.h"
#include "proto/base/text.h"

#define ADVICE                                                                                 \
    "Under one name, lines that failed may be mended or removed, and lines added at the end. " \
    "Give another file, --op or --expect a new name; to correct a written line, put just the " \
    "correction under a new name"

enum {
    /* Half of the report's window, so that the database is busy while the next claims are made. */
    MAX_HELD_PARTS = REPORT_WINDOW / 2,
    MAX_HELD_BYTES = 4 << 20,
};

/* ---- The producer's name ---- */

/* As when a download breaks off. */
static bool is_cut_short(const struct lines *lines, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    const bool lacks_newline = line.data + line.size == lines->bytes.data + lines->bytes.size;
    return lacks_newline && content.size > 0 && content.data[content.size - 1] != '}' &&
           content.data[content.size - 1] != ']';
}

static bool digest_lines(struct input *input, struct input_digest *digest)
{
    struct lines *lines = &input->lines;
    for (;;) {
        struct carpool_text line;
        const enum line_result result = lines_take(lines, &line);
        if (result == LINE_END) {
            return true;
        }
        if (result == LINE_TOO_LONG) {
            return complain("line %" PRIu64 " is longer than 16 MiB", lines->number);
        }
        if (result == LINE_AWAITED && !input_await(input, NULL)) {
            return false;
        }
        if (result == LINE_READY) {
            if (input->layout == LAYOUT_UNSEEN && !input_find_layout(input, line)) {
                return false;
            }
            if (is_cut_short(lines, line)) {
                return complain("the input breaks off within line %" PRIu64, lines->number);
            }
            digest_add_line(digest, line);
        }
    }
}

/* A run that kept no manifest wrote under this name, which holds a digest of all of its input, or
 * with --growing of none. */
static bool name_producer(struct input *input, char name[static DIGEST_NAME_BYTES])
{
    const struct arguments *arguments = input->arguments;
    struct input_digest digest;
    digest_begin(&digest, arguments);
    if (arguments_json(arguments) != NULL) {
        digest_add_line(&digest, text_of(arguments_json(arguments)));
    } else if (!arguments->growing && !(input_start_copy(input) && digest_lines(input, &digest))) {
        return false;
    }
    digest_name_producer(&digest, arguments, name);
    return true;
}

/* ---- Comparing the input with the manifest ---- */

/* How many slots the piece takes. A bad line has one, so that it can be mended. */
static uint32_t slots_of(const struct import *import, const struct piece *piece)
{
    return piece->status == CARPOOL_OK ? piece->row_count : import->bad_lines_have_slots;
}

/* Takes the next row off `rows`, which are a piece's. */
static uint64_t digest_next(const struct import *import, struct carpool_text *rows)
{
    struct request_item item;
    return request_next_item(rows, &item) ? digest_row(import->seed, item.row) : DIGEST_OF_BAD_LINE;
}

enum comparison_result {
    CONTINUES,
    DIFFERS,
    ENDS_EARLY,
    UNREADABLE, /* or unusable for another reason, which has been given */
};

struct comparison {
    enum comparison_result result;
    uint64_t line; /* where it differs */
    uint32_t item; /* likewise, from 1; 0 unless the line is a list */
};

/* For a row that is in its right slot. False after complaining. */
static bool check_order(struct import *import, struct carpool_text rows, uint64_t line,
                        uint64_t slot, uint64_t digest)
{
    const struct import_slot earlier = manifest_slot(&import->manifest, slot);
    struct request_item item;
    if (!request_next_item(&rows, &item) || import->sender->arguments->op == CARPOOL_INSERT) {
        return true;
    }
    if (!earlier.is_written) {
        const bool is_mended = earlier.digest != 0 && earlier.digest != digest;
        return !is_mended || mended_add(&import->mended, item.row, line > 0 ? line : 1);
    }
    const uint64_t mended_line = mended_find(&import->mended, item.row);
    return mended_line == 0 ||
           complain(
               "a mended row in line %" PRIu64 " would overwrite a later one with its key, "
               "which has been written. Remove the mended row; if it should win, add it at the end",
               mended_line);
}

static struct comparison compare_piece(struct import *import, const struct piece *piece)
{
    struct carpool_text rows = piece->rows;
    for (uint32_t i = 0; i < slots_of(import, piece); i++) {
        uint64_t slot = 0;
        const struct carpool_text from_here = rows;
        const uint64_t digest = digest_next(import, &rows);
        if (!matcher_take(&import->matcher, digest, &slot)) {
            return (struct comparison){DIFFERS, piece->line, piece->is_list ? i + 1 : 0};
        }
        if (!check_order(import, from_here, piece->line, slot, digest)) {
            return (struct comparison){.result = UNREADABLE};
        }
    }
    return (struct comparison){.result = CONTINUES};
}

static void restart_matcher(struct matcher *matcher, enum matcher_guess guess)
{
    *matcher = (struct matcher){
        .manifest = matcher->manifest, .guess = guess, .trusts_places = matcher->trusts_places};
}

/* Reads no further than the manifest reaches, and waits only for rows that were written. */
static struct comparison compare_as(struct import *import, struct input *input,
                                    enum matcher_guess guess)
{
    struct matcher *matcher = &import->matcher;
    struct comparison comparison = {.result = CONTINUES};
    input_rewind(input);
    restart_matcher(matcher, guess);
    mended_clear(&import->mended);
    while (comparison.result == CONTINUES && matcher->next_slot < import->manifest.slot_count) {
        struct piece piece;
        const enum input_result result = input_take(input, &piece);
        if (result == INPUT_READY) {
            comparison = compare_piece(import, &piece);
        } else if (result == INPUT_END ||
                   (result == INPUT_AWAITED && matcher_is_complete(matcher) &&
                    lines_would_wait(&input->lines))) {
            comparison.result = matcher_is_complete(matcher) ? CONTINUES : ENDS_EARLY;
            matcher_end(matcher);
        } else if (result == INPUT_FAILED || !input_await(input, NULL)) {
            comparison.result = UNREADABLE;
        }
    }
    return comparison;
}

static bool complain_of(struct comparison comparison, const char *name)
{
    struct buffer place = {0};
    if (comparison.line > 0) {
        buffer_printf(&place, "line %" PRIu64 "%s", comparison.line, comparison.item ? ", " : "");
    }
    if (comparison.item > 0) {
        buffer_printf(&place, "item %" PRIu32, comparison.item);
    }
    if (comparison.result == DIFFERS) {
        complain("%s is not the row that --producer %s has written in its place",
                 place.size > 0 ? buffer_string(&place) : "the input", name);
    } else {
        complain("the input ends before rows that --producer %s has written", name);
    }
    buffer_free(&place);
    return complain(ADVICE);
}

/* If true, the matcher has the guess that fits. */
static bool continues_import(struct import *import, struct input *input)
{
    const struct comparison mended = compare_as(import, input, MATCHER_MENDED);
    if (mended.result == CONTINUES || mended.result == UNREADABLE) {
        return mended.result == CONTINUES;
    }
    const struct comparison removed = compare_as(import, input, MATCHER_REMOVED);
    if (removed.result == CONTINUES || removed.result == UNREADABLE) {
        return removed.result == CONTINUES;
    }
    const bool mended_got_further = mended.result == ENDS_EARLY || mended.line > removed.line;
    return complain_of(mended_got_further && removed.result == DIFFERS ? mended : removed,
                       input->arguments->producer);
}

/* A row that the input no longer has may still be on its way from an earlier run. Once its claim is
 * void it cannot be written; whether it was just before, only a second comparison can tell. */
static bool settle_with_earlier_runs(struct import *import, struct input *input)
{
    if (!mended_open(&import->mended, import->sender->client, input->arguments->pipeline) ||
        !input_start_copy(input) || !continues_import(import, input)) {
        return false;
    }
    if (!import->matcher.drops_claims) {
        return true;
    }
    return manifest_void_claims(&import->manifest) && continues_import(import, input) &&
           (!import->matcher.drops_claims ||
            complain("another run is writing under this name. Let it end, then run this again"));
}

bool import_open(struct import *import, struct sender *sender, struct input *input)
{
    const struct arguments *arguments = sender->arguments;
    struct manifest *manifest = &import->manifest;
    char producer[DIGEST_NAME_BYTES];
    if (!name_producer(input, producer) ||
        !manifest_open(manifest, sender->client, arguments, producer)) {
        return false;
    }
    import->sender = sender;
    import->seed = digest_seed(arguments);
    sender->producer = manifest->producer;
    /* Rows that were written without a manifest have the slots that such a run gives them. */
    const bool has_same_producer = strcmp(producer, manifest->producer) == 0;
    import->matcher = (struct matcher){.manifest = manifest, .trusts_places = has_same_producer};
    import->bad_lines_have_slots =
        !(manifest->is_adopted && has_same_producer && !arguments->growing);
    if (manifest->slot_count > 0 && !settle_with_earlier_runs(import, input)) {
        return false;
    }
    restart_matcher(&import->matcher, import->matcher.guess);
    input_end_copy(input);
    return true;
}

void import_close(struct import *import)
{
    manifest_close(&import->manifest);
    mended_close(&import->mended);
    buffer_free(&import->held_parts);
    buffer_free(&import->held_bytes);
}

/* ---- Writing ---- */

/* The bytes may move, so the part keeps only their size. A message takes the place of rows. */
static void hold(struct import *import, struct part part)
{
    struct piece *piece = &part.piece;
    if (piece->status != CARPOOL_OK) {
        piece->rows = (struct carpool_text){piece->message, strlen(piece->message) + 1};
    }
    buffer_append(&import->held_bytes, piece->rows.data, piece->rows.size);
    buffer_append(&import->held_parts, &part, sizeof part);
}

bool import_flush(struct import *import)
{
    if (import->held_parts.failed || import->held_bytes.failed) {
        return complain("out of memory");
    }
    if (!manifest_send_claims(&import->manifest)) {
        return false;
    }
    struct part *parts = (struct part *)import->held_parts.data;
    const char *bytes = import->held_bytes.data;
    for (size_t i = 0; i < import->held_parts.size / sizeof *parts; i++) {
        parts[i].piece.rows.data = parts[i].piece.message = bytes;
        bytes += parts[i].piece.rows.size;
        sender_send(import->sender, &parts[i]);
    }
    buffer_clear(&import->held_parts);
    buffer_clear(&import->held_bytes);
    return true;
}

/* Finds the row's slot, and claims it unless it has this digest already. */
static bool place_row(struct import *import, uint64_t digest, uint64_t *slot)
{
    if (!matcher_take(&import->matcher, digest, slot)) {
        return complain("the input has changed since it was compared");
    }
    return manifest_slot(&import->manifest, *slot).digest == digest ||
           manifest_claim(&import->manifest, *slot, digest);
}

/* A list is cut wherever written and unwritten rows meet. Consecutive unwritten rows have
 * consecutive slots, since the matcher skips slots only to reach a written row. */
bool import_add(struct import *import, const struct piece *piece)
{
    struct part part = {.piece = *piece};
    struct carpool_text rest = piece->rows;
    part.piece.rows.size = 0;
    part.piece.row_count = 0;
    for (uint32_t i = 0; i < slots_of(import, piece); i++) {
        const struct carpool_text from_here = rest;
        uint64_t slot = 0;
        if (!place_row(import, digest_next(import, &rest), &slot)) {
            return false;
        }
        const bool is_written = manifest_slot(&import->manifest, slot).is_written;
        if (i > 0 && is_written != part.is_written) {
            hold(import, part);
            part.piece.rows = (struct carpool_text){from_here.data, 0};
            part.piece.row_count = 0;
        }
        if (part.piece.row_count++ == 0) {
            part.first_row = i;
            part.is_written = is_written;
            part.first_sequence = manifest_sequence(&import->manifest, slot);
        }
        part.piece.rows.size += from_here.size - rest.size;
    }
    hold(import, part);
    const bool is_full = import->held_parts.size >= MAX_HELD_PARTS * sizeof part ||
                         import->held_bytes.size >= MAX_HELD_BYTES;
    return !is_full || import_flush(import);
}
