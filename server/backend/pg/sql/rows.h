/* Turns the rows of a result into the flat rows of answers. A result holds the source's outputs in
 * order, and one more column, `number_column`, which says whose row it is. */
#pragma once

#include <libpq-fe.h>

#include "server/backend/pg/sql/source.h"
#include "server/core/batch/handler.h"

/* False if the columns are not of the types that the source was loaded with. */
bool rows_match_source(const PGresult *result, const struct source *source, int number_column);

int64_t rows_integer(const PGresult *result, int row, int column);

/* The entry that a row's number names, or NULL. */
struct entry *rows_numbered_entry(const PGresult *result, int row, int number_column,
                                  const struct batch *batch);

/* The entry whose key is in a row's first column, or NULL. */
struct entry *rows_keyed_entry(const PGresult *result, int row, const struct source *source,
                               const struct batch *batch);

void rows_put_fields(const PGresult *result, int row, const struct source *source,
                     int number_column, struct buffer *out);

/* The same for a statement on the schema `carpool`, whose columns from `first` on are the fields.
 */
void rows_put_own(const PGresult *result, int row, int first, struct buffer *out);
