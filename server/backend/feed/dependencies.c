/* Parsing a statement locks every table and view that it reads, and the catalog lists what a view
 * uses. But PostgreSQL keeps no such list for the body of a function. So there every word that
 * could name a table, a view or a function is taken to, which may find too many. */
#include "server/backend/feed/dependencies.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "server/base/memory.h"

static const char locked_query[] = "SELECT ARRAY(SELECT relation FROM pg_lock_status()"
                                   "  WHERE pid = pg_backend_pid() AND locktype = 'relation')";

#define IDENTIFIER "(\"(?:[^\"\\n]|\"\")+\"|(?:[\\w$]|[^\\x01-\\x7f])+)"

/* Captures a schema, a name, and the parenthesis of a call. */
#define NAME_PATTERN "$re$(?:" IDENTIFIER "\\s*\\.\\s*)?" IDENTIFIER "(\\s*\\()?$re$"

#define UNQUOTED(identifier)                                       \
    "(CASE WHEN " identifier " LIKE '\"%' THEN"                    \
    "  replace(left(substr(" identifier ", 2), -1), '\"\"', '\"')" \
    "  ELSE lower(" identifier " COLLATE \"C\") END)::name"

/* The names in the SQL of `used`, each as `word`. */
#define WORDS_OF_USED                                                \
    "regexp_matches(used.sql, " NAME_PATTERN ", 'g') AS parts,"      \
    "LATERAL (SELECT " UNQUOTED("parts[1]") " AS schema, " UNQUOTED( \
        "parts[2]") " AS name,"                                      \
                    "  parts[3] IS NOT NULL AS is_call) AS word "

/* Whether `word` can mean something in the schema `n`. */
#define WORD_FITS_SCHEMA                \
    "COALESCE(n.nspname = word.schema," \
    "  used.has_settings OR n.nspname = ANY (current_schemas(true)))"

#define CLOCK_PATTERN                                                               \
    "$re$\\m(now|timeofday|(clock|statement|transaction)_timestamp)\\s*\\("         \
    "|\\m(current_date|current_time|current_timestamp|localtime|localtimestamp)\\M" \
    "|\\mage\\s*\\([^,()]*\\)|'(now|today|tomorrow|yesterday)'$re$"

/* Rows of a kind and a value. $1 is the statement, and $2 the relations that it locked.
 *
 * An extension's function is taken to read no table of the user's unless it is VOLATILE, and one in
 * another language only if it is IMMUTABLE. */
static const char dependencies_query[] =
    "WITH RECURSIVE objects AS NOT MATERIALIZED ("
    "  SELECT CASE relkind WHEN 'v' THEN 'view' ELSE 'table' END AS kind, tableoid AS catalog, oid,"
    "    relnamespace AS namespace, relname AS name,"
    "    CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END COLLATE \"C\" AS sql,"
    "    false AS has_settings, false AS is_unreadable"
    "  FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'"
    "  UNION ALL SELECT 'function', p.tableoid, p.oid, pronamespace, proname,"
    "    CASE WHEN e.objid IS NULL AND lanname IN ('sql', 'plpgsql')"
    "      THEN COALESCE(pg_get_function_sqlbody(p.oid), prosrc) END COLLATE \"C\","
    "    proconfig IS NOT NULL,"
    "    CASE WHEN e.objid IS NOT NULL THEN provolatile = 'v'"
    "      WHEN lanname = 'plpgsql' THEN prosrc ~* $re$\\mexecute\\M$re$"
    "      ELSE lanname <> 'sql' AND provolatile <> 'i' END"
    "  FROM pg_proc p JOIN pg_language l ON l.oid = prolang"
    "    LEFT JOIN pg_depend e ON (e.classid, e.objid, e.deptype) = (p.tableoid, p.oid, 'e')"
    "  WHERE p.oid >= 16384"
    "), used AS ("
    "  SELECT 'query' AS kind, 0::oid AS catalog, 0::oid AS oid, 0::oid AS namespace,"
    "    ''::name AS name, $1::text COLLATE \"C\" AS sql,"
    "    false AS has_settings, false AS is_unreadable"
    "  UNION SELECT * FROM objects WHERE catalog = 'pg_class'::regclass AND oid = ANY ($2::oid[])"
    "  UNION SELECT next.* FROM used, LATERAL ("
    "    SELECT o.* FROM pg_rewrite r JOIN pg_depend d ON (classid, objid) = (r.tableoid, r.oid),"
    "      LATERAL (SELECT * FROM objects WHERE (catalog, oid) = (refclassid, refobjid) OFFSET 0) o"
    "    WHERE used.kind = 'view' AND r.ev_class = used.oid"
    "    UNION ALL SELECT o.* FROM " WORDS_OF_USED ","
    "      LATERAL (SELECT * FROM objects WHERE name = word.name OFFSET 0) o"
    "      JOIN pg_namespace n ON n.oid = o.namespace"
    "    WHERE used.kind <> 'view' AND " WORD_FITS_SCHEMA
    "      AND CASE o.kind WHEN 'function' THEN word.is_call ELSE used.kind = 'function' END"
    "  ) next"
    ") "
    "SELECT 'table', oid::text FROM used WHERE kind = 'table' "
    "UNION ALL SELECT 'words', ARRAY("
    "  SELECT word.name FROM used, " WORDS_OF_USED " UNION SELECT name FROM used)::text "
    "UNION ALL SELECT 'obstacle', CASE kind WHEN 'query' THEN 'its query'"
    "    ELSE format('%s %s.%I', kind, namespace::regnamespace, name) END"
    "  || CASE WHEN is_unreadable THEN ' runs code that does not show which tables it reads; use"
    " plain SQL there'"
    "    ELSE ' reads the clock, so the answer changes with no change to any table; pass the time"
    " as a param' END "
    "FROM used WHERE is_unreadable OR sql ~* " CLOCK_PATTERN " "
    "ORDER BY 1, 2";

/* A catalog row's xmin changes whenever DDL rewrites it. Going by name also notices a new table or
 * function that takes the place of one in use. */
static const char digest_query[] =
    "SELECT concat_ws(' ',"
    "  (SELECT sum(hashtextextended(concat_ws(' ', oid, xmin,"
    "      (SELECT sum(xmin::text::int8) FROM pg_rewrite WHERE ev_class = c.oid)), 0))"
    "    FROM pg_class c WHERE relname = ANY ($1::name[]) AND relpersistence <> 't'),"
    "  (SELECT sum(hashtextextended(concat_ws(' ', oid, xmin), 0))"
    "    FROM pg_proc WHERE proname = ANY ($1::name[])))";

void dependencies_free(struct dependencies *dependencies)
{
    arena_free(&dependencies->arena);
    *dependencies = (struct dependencies){0};
}

static void keep(struct dependencies *dependencies, const PGresult *found)
{
    struct arena *arena = &dependencies->arena;
    struct names *tables = &dependencies->tables;
    tables->names = arena_take(arena, (size_t)PQntuples(found) * sizeof *tables->names);
    for (int row = 0; row < PQntuples(found); row++) {
        const char *kind = PQgetvalue(found, row, 0);
        const size_t size = (size_t)PQgetlength(found, row, 1) + 1;
        char *value = memcpy(arena_take(arena, size), PQgetvalue(found, row, 1), size);
        if (strcmp(kind, "table") == 0) {
            tables->names[tables->count++] = value;
        } else if (strcmp(kind, "words") == 0) {
            dependencies->words = value;
        } else {
            dependencies->obstacle = value;
        }
    }
}

static bool begin(struct feed_link *link, const struct cached_query *query)
{
    return feed_link_command(link, "BEGIN", FEED_LINK_PATIENCE_US) != NULL &&
           feed_link_query(link, "SELECT set_config('search_path', $1, true)", query->search_path,
                           NULL) != NULL;
}

static bool end(struct feed_link *link)
{
    return feed_link_command(link, "ROLLBACK", FEED_LINK_PATIENCE_US) != NULL;
}

/* As an SQL array, for the caller to free. NULL if the statement does not parse. */
static char *find_locked_relations(struct feed_link *link, const struct cached_query *query)
{
    const PGresult *result = begin(link, query) && feed_link_parses(link, query->statement)
                                 ? feed_link_query(link, locked_query, NULL, NULL)
                                 : NULL;
    return result != NULL ? memory_string(PQgetvalue(result, 0, 0)) : NULL;
}

bool dependencies_find(struct dependencies *dependencies, struct feed_link *link,
                       const struct cached_query *query)
{
    if (query->statement == NULL) {
        return true;
    }
    char *locked = find_locked_relations(link, query);
    const PGresult *found = end(link) && begin(link, query)
                                ? feed_link_query(link, dependencies_query, query->statement,
                                                  locked != NULL ? locked : "{}")
                                : NULL;
    if (found != NULL) {
        dependencies_free(dependencies);
        keep(dependencies, found);
    }
    if (locked == NULL) {
        dependencies->obstacle = "its query names something that is gone; create it";
    }
    free(locked);
    return found != NULL && end(link);
}

bool dependencies_digest(const struct dependencies *dependencies, struct feed_link *link,
                         uint64_t *digest)
{
    if (dependencies->words == NULL) {
        return true;
    }
    const PGresult *result = feed_link_query(link, digest_query, dependencies->words, NULL);
    if (result != NULL) {
        *digest = XXH3_64bits_withSeed(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0),
                                       *digest);
    }
    return result != NULL;
}
