#include "server/backend/feed/survey.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "server/backend/pg/catalog.h"
#include "server/core/memory.h"
#include "server/ops/log.h"

static const char server_query[] =
    "SELECT current_setting('wal_level') = 'logical' AS is_logical,"
    "  pg_is_in_recovery() AS is_standby,"
    "  current_setting('synchronous_standby_names') ~ '[*]' AS takes_any_standby,"
    "  current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots)"
    "    AS has_slot, current_setting('max_replication_slots')::int + 10 AS more_slots,"
    "  current_setting('max_wal_senders')::int > (SELECT count(*) FROM pg_stat_replication)"
    "    AS has_sender, current_setting('max_wal_senders')::int + 10 AS more_senders,"
    "  rolsuper OR rolreplication AS may_replicate, quote_ident(rolname) AS role "
    "FROM pg_roles WHERE rolname = session_user";

#define NAMED_FAMILY SURVEY_FAMILY("to_regclass($1)")
#define ROOT_FAMILY SURVEY_FAMILY("root")

/* A row for each of the family, the table itself first. $2 is the key's columns. */
static const char tables_query[] = NAMED_FAMILY
    ", published AS MATERIALIZED ("
    "  SELECT format('%I.%I', schemaname, tablename) AS name,"
    "    to_jsonb(t) ->> 'rowfilter' IS NOT NULL AS is_filtered"
    "  FROM pg_publication_tables t WHERE pubname = 'carpool') "
    "SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS name,"
    "  c.oid IN (TABLE below) AND c.relkind <> 'p' AS holds_rows,"
    "  c.relkind = 'r' AND c.relpersistence = 'p' AS is_logged,"
    "  row_security_active(c.oid) AS row_security,"
    "  c.relreplident = 'f' OR i.columns IS NOT NULL AS has_identity,"
    "  c.relreplident = 'f' OR i.columns @> $2::name[] AS has_old_key,"
    "  p.is_filtered IS NOT NULL AS is_published, p.is_filtered,"
    "  u.oid IS NOT NULL AS has_publication,"
    "  u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate AS publishes_all "
    "FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace"
    "  LEFT JOIN pg_publication u ON u.pubname = 'carpool',"
    "  LATERAL (SELECT array_agg(attname) AS columns FROM pg_index JOIN pg_attribute"
    "      ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])"
    "    WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE c.relreplident"
    "      WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) i,"
    "  LATERAL (SELECT bool_or(is_filtered) AS is_filtered FROM published WHERE name IN ("
    "    SELECT format('%s.%I', a.relnamespace::regnamespace, a.relname) FROM pg_class a"
    "    WHERE a.oid = ANY ("
    "      ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)) || c.oid))) p "
    "ORDER BY c.oid = to_regclass($1) DESC, c.oid";

/* The users' own types that `root` is made of, through arrays, domains, composites and ranges. */
#define ROOT_TYPES                                                                             \
    ", types(oid) AS ("                                                                        \
    "  SELECT atttypid FROM pg_attribute WHERE attrelid = root AND atttypid >= 16384"          \
    "  UNION SELECT part FROM types, unnest(("                                                 \
    "    SELECT ARRAY[typelem, typbasetype]"                                                   \
    "      || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)"              \
    "      || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))" \
    "    FROM pg_type t WHERE t.oid = types.oid)) AS part WHERE part >= 16384) "

/* A row for each table of $1. A catalog row's xmin changes whenever DDL rewrites it. The server's
 * start stands for restores and failovers, after which a position in the log means something else.
 */
#define DIGEST_QUERY(published_schemas)                                                         \
    "SELECT pg_current_wal_flush_lsn(), (" ROOT_FAMILY ROOT_TYPES                               \
    "  SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),"                   \
    "    row_security_active(root), has_any_column_privilege(root, 'SELECT'),"                  \
    "    (SELECT xmin FROM pg_publication WHERE pubname = 'carpool'),"                          \
    "    (SELECT sum(hashtextextended(concat_ws(' ',"                                           \
    "      (SELECT sum(xmin::text::int8) FROM pg_enum WHERE enumtypid = t.oid),"                \
    "      (SELECT sum(xmin::text::int8) FROM pg_attribute"                                     \
    "        WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = t.oid))), 0))"          \
    "      FROM types t),"                                                                      \
    "    sum(hashtextextended(concat_ws(' ', oid,"                                              \
    "      (SELECT concat_ws(' ', c.xmin, relfilenode, " published_schemas ")"                  \
    "        FROM pg_class c WHERE c.oid = f.oid),"                                             \
    "      (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = f.oid),"            \
    "      (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = f.oid),"                \
    "      (SELECT sum(xmin::text::int8) FROM pg_publication_rel WHERE prrelid = f.oid)), 0)))" \
    "  FROM family f) "                                                                         \
    "FROM unnest($1::text[]) WITH ORDINALITY AS t(name, place), to_regclass(name) AS root "     \
    "ORDER BY place"

enum {
    FIRST_VERSION_TO_PUBLISH_SCHEMAS = 150000,
};

static void put_element(struct buffer *array, const char *text)
{
    buffer_append_string(array, array->size > 1 ? ",\"" : "\"");
    for (const char *at = text; *at != '\0'; at++) {
        buffer_append_string(array, *at == '"' || *at == '\\' ? "\\" : "");
        buffer_append(array, at, 1);
    }
    buffer_append_string(array, "\"");
}

static const char *end_array(struct buffer *array)
{
    buffer_append_string(array, "}");
    memory_require(!array->failed);
    return buffer_string(array);
}

/* A watch under survey. */
struct surveyor {
    const struct watch *watch;
    struct findings *findings;
    bool has_found;
};

enum finding {
    FIX,
    OBSTACLE,
};

[[gnu::format(printf, 3, 4)]] static void find(struct surveyor *surveyor, enum finding finding,
                                               const char *format, ...)
{
    struct findings *findings = surveyor->findings;
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    memory_require(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    surveyor->has_found = true;
    if (finding == OBSTACLE && findings->obstacle == NULL) {
        findings->first = surveyor->watch;
        findings->obstacle = text;
        return;
    }
    if (finding == FIX && strstr(buffer_string(&findings->sql), text) == NULL) {
        buffer_printf(&findings->sql, " %s", text);
    }
    findings->first = findings->first != NULL ? findings->first : surveyor->watch;
    free(text);
}

char *findings_explain(struct findings *findings)
{
    if (findings->first == NULL) {
        return NULL;
    }
    const char *name = findings->first->subject.config->settings.name;
    if (findings->obstacle != NULL) {
        return memory_printf("pipeline %s: its cache cannot follow the change feed: %s; or set "
                             "`invalidate: ttl`, and reads may be as old as the `ttl`",
                             name, findings->obstacle);
    }
    return memory_printf("pipeline %s: its cache cannot follow the change feed yet; run%s %sor set "
                         "`invalidate: ttl`, and reads may be as old as the `ttl`",
                         name, buffer_string(&findings->sql),
                         findings->needs_restart ? "and restart PostgreSQL, " : "");
}

void findings_free(struct findings *findings)
{
    buffer_free(&findings->sql);
    free(findings->obstacle);
}

static void judge_settings(struct surveyor *surveyor, const PGresult *server, bool was_refused)
{
    if (!catalog_flag(server, 0, "is_logical")) {
        find(surveyor, FIX, "ALTER SYSTEM SET wal_level = logical;");
    }
    if (!catalog_flag(server, 0, "has_slot")) {
        find(surveyor, FIX, "ALTER SYSTEM SET max_replication_slots = %s;",
             catalog_text(server, 0, "more_slots"));
    }
    if (was_refused && !catalog_flag(server, 0, "has_sender")) {
        find(surveyor, FIX, "ALTER SYSTEM SET max_wal_senders = %s;",
             catalog_text(server, 0, "more_senders"));
    }
    surveyor->findings->needs_restart = surveyor->has_found;
    if (was_refused && !catalog_flag(server, 0, "may_replicate")) {
        find(surveyor, FIX, "ALTER ROLE %s REPLICATION;", catalog_text(server, 0, "role"));
    }
}

bool survey_server(struct line *line, const struct watch *watch, const char *refusal,
                   struct findings *findings)
{
    struct surveyor surveyor = {.watch = watch, .findings = findings};
    const PGresult *server = line_query(line, server_query, NULL, NULL);
    if (server == NULL) {
        return false;
    }
    judge_settings(&surveyor, server, refusal != NULL);
    if (catalog_flag(server, 0, "is_standby")) {
        find(&surveyor, OBSTACLE, "the database is a standby; connect to its primary");
    } else if (catalog_flag(server, 0, "takes_any_standby")) {
        find(&surveyor, OBSTACLE,
             "synchronous_standby_names has a *, so the feed would pass for a standby and let "
             "commits go unreplicated; name the standbys there");
    } else if (refusal != NULL && !surveyor.has_found) {
        find(&surveyor, OBSTACLE,
             "a replication connection failed (%s); connect straight to PostgreSQL, with no pooler",
             refusal);
    }
    return true;
}

/* Only the first table that lacks the publication creates it. */
static void find_unpublished(struct surveyor *surveyor, const char *name, bool has_publication)
{
    struct findings *findings = surveyor->findings;
    char *creation = memory_printf("CREATE PUBLICATION carpool FOR TABLE %s;", name);
    const char *sql = buffer_string(&findings->sql);
    if (!has_publication &&
        (strstr(sql, "CREATE PUBLICATION") == NULL || strstr(sql, creation) != NULL)) {
        find(surveyor, FIX, "%s", creation);
    } else {
        find(surveyor, FIX, "ALTER PUBLICATION carpool ADD TABLE %s;", name);
    }
    free(creation);
}

static void judge_publication(struct surveyor *surveyor, const PGresult *family, int row)
{
    /* Publishing a table brings its partitions, and the children that it has at the time. */
    const char *name =
        catalog_text(family, catalog_flag(family, 0, "is_published") ? row : 0, "name");
    const bool has_publication = catalog_flag(family, row, "has_publication");
    if (catalog_flag(family, row, "is_filtered")) {
        find(surveyor, OBSTACLE, "publication carpool has a row filter on %s; add it with no WHERE",
             name);
    } else if (!catalog_flag(family, row, "is_published")) {
        find_unpublished(surveyor, name, has_publication);
    }
    if (has_publication && !catalog_flag(family, row, "publishes_all")) {
        find(surveyor, FIX,
             "ALTER PUBLICATION carpool SET (publish = 'insert, update, delete, truncate');");
    }
}

static void judge_holder(struct surveyor *surveyor, const PGresult *family, int row)
{
    const char *name = catalog_text(family, row, "name");
    if (!catalog_flag(family, row, "is_logged")) {
        find(surveyor, OBSTACLE,
             "%s is a view, or an unlogged or foreign table, and is not in the log; use ordinary "
             "tables",
             name);
    }
    /* Published without one, it would refuse every UPDATE and DELETE. */
    if (!catalog_flag(family, row, "has_identity")) {
        find(surveyor, FIX, "ALTER TABLE %s REPLICA IDENTITY FULL;", name);
    }
    judge_publication(surveyor, family, row);
}

static void survey_family(struct surveyor *surveyor, struct watch *watch, const PGresult *family)
{
    if (catalog_flag(family, 0, "row_security")) {
        find(surveyor, OBSTACLE,
             "%s has row-level security, and the log does not say when that hides a row; "
             "use a role with BYPASSRLS",
             catalog_text(family, 0, "name"));
    }
    for (int row = 0; row < PQntuples(family); row++) {
        const uint32_t relation = (uint32_t)strtoul(catalog_text(family, row, "oid"), NULL, 10);
        buffer_append(&watch->relations, &relation, sizeof relation);
        if (catalog_flag(family, row, "holds_rows")) {
            judge_holder(surveyor, family, row);
            watch->has_old_keys &= catalog_flag(family, row, "has_old_key");
        }
    }
}

bool survey_tables(struct line *line, struct watch *watch, struct findings *findings)
{
    struct surveyor surveyor = {.watch = watch, .findings = findings};
    const struct names *tables = &watch->subject.tables;
    struct buffer key = {0};
    buffer_append_string(&key, "{");
    for (uint16_t i = 0; i < watch->key_count; i++) {
        put_element(&key, watch->key[i].column);
    }
    const char *columns = end_array(&key);
    buffer_clear(&watch->relations);
    watch->has_old_keys = watch->key_count > 0;
    for (size_t i = 0; i < tables->count && line->problem == NULL; i++) {
        const PGresult *family = line_query(line, tables_query, tables->names[i], columns);
        if (PQntuples(family) > 0) {
            survey_family(&surveyor, watch, family);
        } else {
            find(&surveyor, OBSTACLE, "table %s is gone; create it", tables->names[i]);
        }
    }
    watch_sort_relations(watch);
    watch->is_served = !surveyor.has_found;
    buffer_free(&key);
    return line->problem == NULL;
}

bool survey_prepare(struct line *line)
{
    if (PQserverVersion(line->session) < FIRST_VERSION_TO_PUBLISH_SCHEMAS) {
        return line_prepare(line, DIGEST_QUERY("0"));
    }
    return line_prepare(line,
                        DIGEST_QUERY("(SELECT sum(xmin::text::int8) FROM pg_publication_namespace"
                                     " WHERE pnnspid = relnamespace)"));
}

static const PGresult *ask_for_digests(struct line *line, const struct board *board)
{
    struct buffer names = {0};
    buffer_append_string(&names, "{");
    for (size_t i = 0; i < board->watch_count; i++) {
        const struct names *tables = &board->watches[i].subject.tables;
        for (size_t j = 0; j < tables->count; j++) {
            put_element(&names, tables->names[j]);
        }
    }
    const PGresult *result = line_execute(line, end_array(&names));
    buffer_free(&names);
    return result;
}

/* Never 0, which stands for none yet. */
static uint64_t digest_of(const PGresult *result, int *row, size_t table_count)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < table_count; i++, (*row)++) {
        digest = XXH3_64bits_withSeed(PQgetvalue(result, *row, 1),
                                      (size_t)PQgetlength(result, *row, 1), digest);
    }
    return digest | 1;
}

static void survey_again(struct line *line, struct board *board, struct watch *watch,
                         uint64_t digest)
{
    struct findings findings = {0};
    char *explanation = survey_tables(line, watch, &findings) ? findings_explain(&findings) : NULL;
    if (explanation != NULL) {
        log_error("%s", explanation);
    }
    board_begin(board);
    if (!watch->is_served) {
        watch_post_loss(watch);
    }
    if (watch->digest != 0) {
        watch_post_all(watch);
    }
    board_end(board);
    watch->digest = digest;
    free(explanation);
    findings_free(&findings);
}

bool survey_refresh(struct line *line, struct board *board, uint64_t *position)
{
    const PGresult *result = ask_for_digests(line, board);
    if (result == NULL) {
        return false;
    }
    *position = line_position(result, 0);
    uint64_t *digests = memory_new(board->watch_count, sizeof *digests);
    int row = 0;
    for (size_t i = 0; i < board->watch_count; i++) {
        digests[i] = digest_of(result, &row, board->watches[i].subject.tables.count);
    }
    for (size_t i = 0; i < board->watch_count && line->problem == NULL; i++) {
        if (digests[i] != board->watches[i].digest) {
            survey_again(line, board, &board->watches[i], digests[i]);
        }
    }
    free(digests);
    return line->problem == NULL;
}
