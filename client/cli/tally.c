#include "client/cli/tally.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/c/clock.h"
#include "client/cli/output.h"
#include "proto/base/text.h"
#include "proto/json/write.h"
#include "proto/record/record.h"

#define TERMINAL_PROGRESS_GAP_NS (200 * NS_PER_MS)
#define MAX_PROGRESS_GAP_NS (30 * NS_PER_SECOND)

enum {
    MAX_HELD_BYTES = 16 << 20,
    KEPT_BYTES = 512, /* of an entry's buffer, between uses */
};

struct tally *tally_new(bool prints_results, bool shows_progress)
{
    struct tally *tally = calloc(1, sizeof *tally);
    if (tally != NULL) {
        tally->prints_results = prints_results;
        tally->shows_progress = shows_progress;
        tally->is_terminal = isatty(STDERR_FILENO);
        tally->started_ns = clock_now_ns();
        tally->progress_due_ns =
            tally->started_ns + (tally->is_terminal ? TERMINAL_PROGRESS_GAP_NS : NS_PER_SECOND);
    }
    return tally;
}

bool tally_has_room(const struct tally *tally)
{
    return tally->opened_count - tally->reported_count < TALLY_WINDOW &&
           tally->held_bytes < MAX_HELD_BYTES;
}

struct tally_entry *tally_open_entry(struct tally *tally, uint64_t line)
{
    struct tally_entry *entry = &tally->entries[tally->opened_count++ % TALLY_WINDOW];
    entry->tally = tally;
    entry->line = line;
    entry->first_item = 0;
    entry->item_count = 1;
    entry->is_list = false;
    entry->is_answered = false;
    entry->failed_whole = false;
    return entry;
}

/* ---- Taking answers ---- */

static void put_place(struct buffer *out, const struct tally_entry *entry, uint32_t index)
{
    buffer_append_string(out, "carpool: ");
    if (entry->line > 0) {
        buffer_printf(out, "line %" PRIu64 "%s", entry->line, entry->is_list ? ", " : ": ");
    }
    if (entry->is_list) {
        buffer_printf(out, "item %" PRIu32 ": ", entry->first_item + index + 1);
    }
}

/* False if it is a failure. */
static bool count_result(struct tally_entry *entry, const struct carpool_answer *answer,
                         const struct carpool_result *result)
{
    struct tally *tally = entry->tally;
    const bool succeeded = carpool_status_succeeded(result->outcome.status);
    tally->by_status[result->outcome.status]++;
    tally->failed_count += !succeeded;
    if (tally->prints_results) {
        json_put_result(&entry->results, answer, result);
        buffer_append_string(&entry->results, "\n");
    }
    return succeeded;
}

static void take_failure(struct tally_entry *entry, uint32_t index,
                         const struct carpool_outcome *outcome)
{
    put_place(&entry->failures, entry, index);
    output_put_outcome(&entry->failures, outcome);
    buffer_append_string(&entry->failures, "\n");
}

static void take_whole_failure(struct tally_entry *entry, const struct carpool_answer *answer)
{
    const enum carpool_status status = answer->outcome.status;
    const struct carpool_result result = {.outcome = answer->outcome};
    for (uint32_t i = 0; i < (entry->item_count ?: 1); i++) {
        count_result(entry, answer, &result);
    }
    entry->failed_whole = true;
    output_put_outcome(&entry->failures, &answer->outcome);
    entry->tally->is_hopeless |= status == CARPOOL_NOT_FOUND || status == CARPOOL_INVALID ||
                                 status == CARPOOL_DENIED || status == CARPOOL_UNAVAILABLE;
}

static void hold(struct tally_entry *entry)
{
    entry->is_answered = true;
    entry->tally->held_bytes += entry->results.size + entry->failures.size;
}

void tally_answer(void *context, const struct carpool_answer *answer)
{
    struct tally_entry *entry = context;
    if (answer->outcome.status != CARPOOL_OK) {
        take_whole_failure(entry, answer);
    }
    struct carpool_results results = answer->results;
    struct carpool_result result;
    for (uint32_t index = 0; carpool_results_next(&results, &result); index++) {
        if (!count_result(entry, answer, &result)) {
            take_failure(entry, index, &result.outcome);
        }
    }
    hold(entry);
}

void tally_skip(struct tally_entry *entry)
{
    const struct carpool_result result = {.outcome.status = CARPOOL_DUPLICATE};
    for (uint32_t i = 0; i < entry->item_count; i++) {
        count_result(entry, &(struct carpool_answer){0}, &result);
    }
    hold(entry);
}

void tally_reject(struct tally_entry *entry, enum carpool_status status, const char *message)
{
    const struct carpool_result result = {.outcome = outcome_of(status, message)};
    entry->is_list = false;
    count_result(entry, &(struct carpool_answer){0}, &result);
    take_failure(entry, 0, &result.outcome);
    hold(entry);
}

/* ---- Printing ---- */

static void erase_progress(struct tally *tally)
{
    if (tally->has_progress_line) {
        (void)fputs("\r\033[K", stderr);
        (void)fflush(stderr);
        tally->has_progress_line = false;
    }
}

static void end_run(struct tally *tally)
{
    if (tally->run_reason.size == 0) {
        return;
    }
    erase_progress(tally);
    const char *reason = buffer_string(&tally->run_reason);
    if (tally->run_first_line == 0) {
        complain("%s", reason);
    } else if (tally->run_first_line == tally->run_last_line) {
        complain("line %" PRIu64 ": %s", tally->run_first_line, reason);
    } else {
        complain("lines %" PRIu64 "-%" PRIu64 ": %s", tally->run_first_line, tally->run_last_line,
                 reason);
    }
    buffer_clear(&tally->run_reason);
}

static void join_run(struct tally *tally, struct tally_entry *entry)
{
    if (!text_equal(buffer_text(&tally->run_reason), buffer_text(&entry->failures))) {
        end_run(tally);
        buffer_append(&tally->run_reason, entry->failures.data, entry->failures.size);
        tally->run_first_line = entry->line;
    }
    tally->run_last_line = entry->line;
    buffer_free(&entry->failures);
}

static void print(struct tally *tally, struct buffer *text, FILE *out)
{
    if (text->size > 0) {
        erase_progress(tally);
    }
    output_write(text, out);
    if (text->capacity > KEPT_BYTES) {
        buffer_free(text);
    }
}

static void print_entry(struct tally *tally, struct tally_entry *entry)
{
    tally->held_bytes -= entry->results.size + entry->failures.size;
    if (entry->failed_whole) {
        join_run(tally, entry);
    } else {
        end_run(tally);
    }
    print(tally, &entry->failures, stderr);
    print(tally, &entry->results, stdout);
}

static void print_totals(const struct tally *tally, int64_t now_ns, const char *ending)
{
    uint64_t total = 0;
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        total += tally->by_status[status];
    }
    (void)fprintf(stderr, "carpool: %" PRIu64 " %s in %.1f s", total, total == 1 ? "row" : "rows",
                  (double)(now_ns - tally->started_ns) / (double)NS_PER_SECOND);
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        if (tally->by_status[status] > 0) {
            (void)fprintf(stderr, ", %" PRIu64 " %s", tally->by_status[status],
                          carpool_status_name(status));
        }
    }
    (void)fputs(ending, stderr);
    (void)fflush(stderr);
}

/* A terminal gets one line that is redrawn, and a log gets lines ever further apart. */
static void show_progress(struct tally *tally)
{
    const int64_t now_ns = clock_now_ns();
    if (now_ns < tally->progress_due_ns || isatty(STDIN_FILENO)) {
        return;
    }
    erase_progress(tally);
    print_totals(tally, now_ns, tally->is_terminal ? " ..." : " ...\n");
    tally->has_progress_line = tally->is_terminal;
    const int64_t log_gap_ns = clock_earlier(now_ns - tally->started_ns, MAX_PROGRESS_GAP_NS);
    tally->progress_due_ns = now_ns + (tally->is_terminal ? TERMINAL_PROGRESS_GAP_NS : log_gap_ns);
}

void tally_report(struct tally *tally)
{
    while (tally->reported_count < tally->opened_count) {
        struct tally_entry *entry = &tally->entries[tally->reported_count % TALLY_WINDOW];
        if (!entry->is_answered) {
            break;
        }
        print_entry(tally, entry);
        tally->reported_count++;
    }
    if (tally->reported_count == tally->opened_count) {
        end_run(tally);
    }
    (void)fflush(stdout);
    if (tally->shows_progress) {
        show_progress(tally);
    }
}

bool tally_finish(struct tally *tally)
{
    tally_report(tally);
    erase_progress(tally);
    if (tally->shows_progress) {
        print_totals(tally, clock_now_ns(), "\n");
    }
    const bool succeeded = tally->failed_count == 0;
    for (size_t i = 0; i < TALLY_WINDOW; i++) {
        buffer_free(&tally->entries[i].results);
        buffer_free(&tally->entries[i].failures);
    }
    buffer_free(&tally->run_reason);
    free(tally);
    return succeeded;
}
