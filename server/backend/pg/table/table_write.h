/* The statements of a write to a table, and what their results mean. Both ways of running a batch
 * use them: run_write.c for many items at once, and run_stepwise.c for one. */
#pragma once

#include "server/backend/pg/trip/trip.h"

/* Whether two entries can share a statement. */
bool write_is_alike(const struct entry *first, const struct entry *second);

/* Brings like entries together, by wave, and each such run into the order of its keys. */
void write_sort(struct entry **entries, uint32_t count);

/* The run of like entries that `entries` starts with. */
struct entry_group write_first_run(const struct trip *trip, struct entry **entries, uint32_t count);

/* Whether the write adds a row if there is none. */
bool write_inserts(const struct source *source, const struct item *item);

/* Gives the entry the answer that it has if there is no row. */
void write_settle_absent(const struct source *source, struct entry *entry);

/* The key and the version: all that a probe needs. */
struct shape write_probe_shape(const struct source *source, const struct item *item);

/* Each of these sends one statement for all of `group`, which are alike. `shape` is their cells,
 * or for a probe at least its own. sql.h says what comes back to `read`. */
void write_send_probe(struct trip *trip, struct entry_group group, struct shape shape,
                      result_reader *read);
void write_send_change(struct trip *trip, struct entry_group group, struct shape shape,
                       result_reader *read);
void write_send_insert(struct trip *trip, struct entry_group group, struct shape shape,
                       bool if_absent, result_reader *read);

/* A reader: takes the row that a statement for one entry returned, if it did. */
void write_read_row(struct pg_listener *listener, uint32_t subject, const PGresult *result);

/* How many rows the statement affected, once that is known. */
uint32_t write_row_count(const PGresult *result);
