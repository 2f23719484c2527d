/* What it takes for the publication `carpool` to tell of all changes to a table and its partitions.
 *
 * PostgreSQL accepts a publication or a replica identity that then makes every UPDATE and DELETE of
 * the table fail, from any program. So SQL is advised only where it cannot. */
#pragma once

#include "server/backend/feed/link.h"
#include "server/backend/feed/problems.h"

/* A row for the table and then for each relative, with its `oid`; none if there is no such table.
 * `table` is a name or an oid, and `key` an SQL array of columns. */
const PGresult *publishing_describe(struct feed_link *link, const char *table, const char *key);

void publishing_judge(struct inspection *inspection, const PGresult *family);

/* Whether the feed carries the key that a changed row had before. `sql` becomes what would make it,
 * or empty if it does or nothing safely can. */
bool publishing_has_old_keys(const PGresult *family, struct buffer *sql);
