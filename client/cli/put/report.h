/* What `put` has to say of its calls, in the order of the input whatever the order of the answers:
 * results on standard output; failures, progress and totals on standard error. */
#pragma once

#include "client/carpool.h"
#include "proto/base/buffer.h"

enum {
    REPORT_WINDOW = 8192,
};

/* One call, from its line until all before it have been reported. */
struct report_entry {
    struct put_report *report;
    uint64_t line;       /* 0 if the input is one document */
    uint32_t first_item; /* its place in the line's list, from 0 */
    uint32_t item_count;
    bool is_list;
    bool is_answered;
    bool failed_whole; /* `failures` then has only the reason */
    struct buffer results;
    struct buffer failures;
};

struct put_report {
    bool prints_results;
    bool shows_progress;

    uint64_t by_status[CARPOOL_STATUS_COUNT];
    uint64_t failed_count;
    bool must_stop; /* a call failed in a way that all later ones would */

    struct report_entry entries[REPORT_WINDOW];
    uint64_t opened_count;
    uint64_t reported_count;
    size_t held_bytes;

    /* Consecutive calls that failed whole for one reason share a line. */
    struct buffer run_reason;
    uint64_t run_first_line;
    uint64_t run_last_line;

    bool is_terminal;
    bool has_progress_line;
    int64_t started_ns;
    int64_t progress_due_ns;
};

struct put_report *report_new(bool prints_results, bool shows_progress);

bool report_has_room(const struct put_report *report);

/* Only if report_has_room. Answer the entry exactly once, with one of the next three. */
struct report_entry *report_open_entry(struct put_report *report, uint64_t line);

/* A carpool_callback whose context is the entry. */
void report_answer(void *context, const struct carpool_answer *answer);

/* For items that an earlier run has written, and that are not sent again. */
void report_skip(struct report_entry *entry);

/* For a line that was never sent. */
void report_reject(struct report_entry *entry, enum carpool_status status, const char *message);

/* Prints what is ready. */
void report_print(struct put_report *report);

/* Prints the rest and frees the report, once every entry is answered. False if any item failed. */
bool report_finish(struct put_report *report);
