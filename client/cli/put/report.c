#include "client/cli/put/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/common/output.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/json/write.h"
#include "proto/record/record.h"

#define TERMINAL_PROGRESS_GAP_NS (200 * NS_PER_MS)
#define MAX_PROGRESS_GAP_NS (30 * NS_PER_SECOND)

enum {
    MAX_HELD_BYTES = 16 << 20,
    KEPT_BYTES = 512, /* of an entry's buffer, between uses */
};

struct put_report *report_new(bool prints_results, bool shows_progress)
{
    struct put_report *report = allocate(1, sizeof *report);
    report->prints_results = prints_results;
    report->shows_progress = shows_progress;
    report->is_terminal = isatty(STDERR_FILENO);
    report->started_ns = clock_now_ns();
    report->progress_due_ns =
        report->started_ns + (report->is_terminal ? TERMINAL_PROGRESS_GAP_NS : NS_PER_SECOND);
    return report;
}

bool report_has_room(const struct put_report *report)
{
    return report->opened_count - report->reported_count < REPORT_WINDOW &&
           report->held_bytes < MAX_HELD_BYTES;
}

struct report_entry *report_open_entry(struct put_report *report, uint64_t line)
{
    struct report_entry *entry = &report->entries[report->opened_count++ % REPORT_WINDOW];
    entry->report = report;
    entry->line = line;
    entry->first_item = 0;
    entry->item_count = 1;
    entry->is_list = false;
    entry->is_answered = false;
    entry->failed_whole = false;
    return entry;
}

/* ---- Taking answers ---- */

static void put_place(struct buffer *out, const struct report_entry *entry, uint32_t index)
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
static bool count_result(struct report_entry *entry, const struct carpool_answer *answer,
                         const struct carpool_result *result)
{
    struct put_report *report = entry->report;
    const bool succeeded = carpool_status_succeeded(result->outcome.status);
    report->by_status[result->outcome.status]++;
    report->failed_count += !succeeded;
    if (report->prints_results) {
        json_put_result(&entry->results, answer, result);
        buffer_append_string(&entry->results, "\n");
    }
    return succeeded;
}

static void take_failure(struct report_entry *entry, uint32_t index,
                         const struct carpool_outcome *outcome)
{
    put_place(&entry->failures, entry, index);
    output_put_outcome(&entry->failures, outcome);
    buffer_append_string(&entry->failures, "\n");
}

static void take_whole_failure(struct report_entry *entry, const struct carpool_answer *answer)
{
    const enum carpool_status status = answer->outcome.status;
    const struct carpool_result result = {.outcome = answer->outcome};
    for (uint32_t i = 0; i < (entry->item_count ?: 1); i++) {
        count_result(entry, answer, &result);
    }
    entry->failed_whole = true;
    output_put_outcome(&entry->failures, &answer->outcome);
    entry->report->must_stop |= status == CARPOOL_NOT_FOUND || status == CARPOOL_INVALID ||
                                status == CARPOOL_DENIED || status == CARPOOL_UNAVAILABLE;
}

static void hold(struct report_entry *entry)
{
    entry->is_answered = true;
    entry->report->held_bytes += entry->results.size + entry->failures.size;
}

void report_answer(void *context, const struct carpool_answer *answer)
{
    struct report_entry *entry = context;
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

void report_skip(struct report_entry *entry)
{
    const struct carpool_result result = {.outcome.status = CARPOOL_DUPLICATE};
    for (uint32_t i = 0; i < entry->item_count; i++) {
        count_result(entry, &(struct carpool_answer){0}, &result);
    }
    hold(entry);
}

void report_reject(struct report_entry *entry, enum carpool_status status, const char *message)
{
    const struct carpool_result result = {.outcome = outcome_of(status, message)};
    entry->is_list = false;
    count_result(entry, &(struct carpool_answer){0}, &result);
    take_failure(entry, 0, &result.outcome);
    hold(entry);
}

/* ---- Printing ---- */

static void erase_progress(struct put_report *report)
{
    if (report->has_progress_line) {
        (void)fputs("\r\033[K", stderr);
        (void)fflush(stderr);
        report->has_progress_line = false;
    }
}

static void end_run(struct put_report *report)
{
    if (report->run_reason.size == 0) {
        return;
    }
    erase_progress(report);
    const char *reason = buffer_string(&report->run_reason);
    if (report->run_first_line == 0) {
        complain("%s", reason);
    } else if (report->run_first_line == report->run_last_line) {
        complain("line %" PRIu64 ": %s", report->run_first_line, reason);
    } else {
        complain("lines %" PRIu64 "-%" PRIu64 ": %s", report->run_first_line, report->run_last_line,
                 reason);
    }
    buffer_clear(&report->run_reason);
}

static void join_run(struct put_report *report, struct report_entry *entry)
{
    if (!text_equal(buffer_text(&report->run_reason), buffer_text(&entry->failures))) {
        end_run(report);
        buffer_append(&report->run_reason, entry->failures.data, entry->failures.size);
        report->run_first_line = entry->line;
    }
    report->run_last_line = entry->line;
    buffer_free(&entry->failures);
}

static void print(struct put_report *report, struct buffer *text, FILE *out)
{
    if (text->size > 0) {
        erase_progress(report);
    }
    output_write(text, out);
    if (text->capacity > KEPT_BYTES) {
        buffer_free(text);
    }
}

static void print_entry(struct put_report *report, struct report_entry *entry)
{
    report->held_bytes -= entry->results.size + entry->failures.size;
    if (entry->failed_whole) {
        join_run(report, entry);
    } else {
        end_run(report);
    }
    print(report, &entry->failures, stderr);
    print(report, &entry->results, stdout);
}

static void print_totals(const struct put_report *report, int64_t now_ns, const char *ending)
{
    uint64_t total = 0;
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        total += report->by_status[status];
    }
    (void)fprintf(stderr, "carpool: %" PRIu64 " %s in %.1f s", total, total == 1 ? "row" : "rows",
                  (double)(now_ns - report->started_ns) / (double)NS_PER_SECOND);
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        if (report->by_status[status] > 0) {
            (void)fprintf(stderr, ", %" PRIu64 " %s", report->by_status[status],
                          carpool_status_name(status));
        }
    }
    (void)fputs(ending, stderr);
    (void)fflush(stderr);
}

/* A terminal gets one line that is redrawn, and a log gets lines ever further apart. */
static void show_progress(struct put_report *report)
{
    const int64_t now_ns = clock_now_ns();
    if (now_ns < report->progress_due_ns || isatty(STDIN_FILENO)) {
        return;
    }
    erase_progress(report);
    print_totals(report, now_ns, report->is_terminal ? " ..." : " ...\n");
    report->has_progress_line = report->is_terminal;
    const int64_t log_gap_ns = clock_earlier(now_ns - report->started_ns, MAX_PROGRESS_GAP_NS);
    report->progress_due_ns =
        now_ns + (report->is_terminal ? TERMINAL_PROGRESS_GAP_NS : log_gap_ns);
}

void report_print(struct put_report *report)
{
    while (report->reported_count < report->opened_count) {
        struct report_entry *entry = &report->entries[report->reported_count % REPORT_WINDOW];
        if (!entry->is_answered) {
            break;
        }
        print_entry(report, entry);
        report->reported_count++;
    }
    if (report->reported_count == report->opened_count) {
        end_run(report);
    }
    (void)fflush(stdout);
    if (report->shows_progress) {
        show_progress(report);
    }
}

bool report_finish(struct put_report *report)
{
    report_print(report);
    erase_progress(report);
    if (report->shows_progress) {
        print_totals(report, clock_now_ns(), "\n");
    }
    const bool succeeded = report->failed_count == 0;
    for (size_t i = 0; i < REPORT_WINDOW; i++) {
        buffer_free(&report->entries[i].results);
        buffer_free(&report->entries[i].failures);
    }
    buffer_free(&report->run_reason);
    free(report);
    return succeeded;
}
