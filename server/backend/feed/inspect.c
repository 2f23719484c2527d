#include "server/backend/feed/inspect.h"

#include <stdlib.h>
#include <xxhash.h>

#include "server/backend/feed/family.h"
#include "server/backend/feed/publishing.h"
#include "server/backend/pg/catalog/catalog.h"
#include "server/base/memory.h"
#include "server/log/log.h"

#define TAKES_ANY_STANDBY \
    "current_setting('synchronous_standby_names') ~ '[*]' AS takes_any_standby"

static const char any_standby_problem[] =
    "synchronous_standby_names has a *, so the feed would pass for a standby and let commits go "
    "unreplicated; name the standbys there";

static const char server_query[] =
    "SELECT current_setting('wal_level') = 'logical' AS is_logical,"
    "  pg_is_in_recovery() AS is_standby,"
    "  " TAKES_ANY_STANDBY ","
    "  current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots)"
    "    AS has_slot, current_setting('max_replication_slots')::int + 10 AS more_slots,"
    "  current_setting('max_wal_senders')::int > (SELECT count(*) FROM pg_stat_replication)"
    "    AS has_sender, current_setting('max_wal_senders')::int + 10 AS more_senders,"
    "  rolsuper OR rolreplication AS may_replicate, quote_ident(rolname) AS role "
    "FROM pg_roles WHERE rolname = session_user";

#define ROOT_OID TABLE_OID_SQL("name")
#define ROOT_FAMILY FAMILY_SQL("root")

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
    "  FROM family f), " TAKES_ANY_STANDBY " "                                                  \
    "FROM unnest($1::text[]) WITH ORDINALITY AS t(name, place),"                                \
    "  LATERAL (SELECT " ROOT_OID " AS root OFFSET 0) r "                                       \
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

static void judge_settings(struct inspection *inspection, const PGresult *server, bool was_refused)
{
    if (!catalog_flag(server, 0, "is_logical")) {
        problems_add(inspection, FIX, "ALTER SYSTEM SET wal_level = logical;");
    }
    if (!catalog_flag(server, 0, "has_slot")) {
        problems_add(inspection, FIX, "ALTER SYSTEM SET max_replication_slots = %s;",
                     catalog_text(server, 0, "more_slots"));
    }
    if (was_refused && !catalog_flag(server, 0, "has_sender")) {
        problems_add(inspection, FIX, "ALTER SYSTEM SET max_wal_senders = %s;",
                     catalog_text(server, 0, "more_senders"));
    }
    inspection->problems->needs_restart = inspection->has_found;
    if (was_refused && !catalog_flag(server, 0, "may_replicate")) {
        problems_add(inspection, FIX, "ALTER ROLE %s REPLICATION;",
                     catalog_text(server, 0, "role"));
    }
}

bool inspect_server(struct feed_link *link, const struct watch *watch, const char *refusal,
                    struct feed_problems *problems)
{
    struct inspection inspection = {.watch = watch, .problems = problems};
    const PGresult *server = feed_link_query(link, server_query, NULL, NULL);
    if (server == NULL) {
        return false;
    }
    judge_settings(&inspection, server, refusal != NULL);
    if (catalog_flag(server, 0, "is_standby")) {
        problems_add(&inspection, OBSTACLE, "the database is a standby; connect to its primary");
    } else if (catalog_flag(server, 0, "takes_any_standby")) {
        problems_add(&inspection, OBSTACLE, "%s", any_standby_problem);
    } else if (refusal != NULL && !inspection.has_found) {
        problems_add(
            &inspection, OBSTACLE,
            "a replication connection failed (%s); connect straight to PostgreSQL, with no pooler",
            refusal);
    }
    return true;
}

/* Those that the config names, and then those that its query was found to read. */
static size_t count_tables(const struct watch *watch)
{
    return watch->subject.tables.count + watch->dependencies.tables.count;
}

static const char *table_at(const struct watch *watch, size_t index)
{
    const struct names *named = &watch->subject.tables;
    return index < named->count ? named->names[index]
                                : watch->dependencies.tables.names[index - named->count];
}

static void inspect_family(struct inspection *inspection, struct watch *watch,
                           const PGresult *family)
{
    for (int row = 0; row < PQntuples(family); row++) {
        const uint32_t relation = (uint32_t)strtoul(catalog_text(family, row, "oid"), NULL, 10);
        buffer_append(&watch->relations, &relation, sizeof relation);
    }
    publishing_judge(inspection, family);
    watch->has_old_keys &= publishing_has_old_keys(family, &inspection->problems->old_key_sql);
}

bool inspect_tables(struct feed_link *link, struct watch *watch, struct feed_problems *problems)
{
    struct inspection inspection = {.watch = watch, .problems = problems};
    if (!dependencies_find(&watch->dependencies, link, &watch->subject.query)) {
        return false;
    }
    if (watch->dependencies.obstacle != NULL) {
        problems_add(&inspection, OBSTACLE, "%s", watch->dependencies.obstacle);
    }
    struct buffer key = {0};
    buffer_append_string(&key, "{");
    for (uint16_t i = 0; i < watch->key_count; i++) {
        put_element(&key, watch->key[i].column);
    }
    const char *columns = end_array(&key);
    buffer_clear(&watch->relations);
    watch->has_old_keys = watch->key_count > 0;
    for (size_t i = 0; i < count_tables(watch) && link->problem == NULL; i++) {
        const PGresult *family = publishing_describe(link, table_at(watch, i), columns);
        if (PQntuples(family) > 0) {
            inspect_family(&inspection, watch, family);
        } else {
            problems_add(&inspection, OBSTACLE, "table %s is gone; create it", table_at(watch, i));
        }
    }
    watch_sort_relations(watch);
    watch->is_served = !inspection.has_found;
    buffer_free(&key);
    return link->problem == NULL;
}

bool inspect_prepare(struct feed_link *link)
{
    if (PQserverVersion(link->session) < FIRST_VERSION_TO_PUBLISH_SCHEMAS) {
        return feed_link_prepare(link, DIGEST_QUERY("0"));
    }
    return feed_link_prepare(
        link, DIGEST_QUERY("(SELECT sum(xmin::text::int8) FROM pg_publication_namespace"
                           " WHERE pnnspid = relnamespace)"));
}

static const PGresult *ask_for_digests(struct feed_link *link, const struct mailbox *mailbox)
{
    struct buffer names = {0};
    buffer_append_string(&names, "{");
    for (size_t i = 0; i < mailbox->watch_count; i++) {
        for (size_t j = 0; j < count_tables(&mailbox->watches[i]); j++) {
            put_element(&names, table_at(&mailbox->watches[i], j));
        }
    }
    const PGresult *result = feed_link_execute(link, end_array(&names));
    buffer_free(&names);
    return result;
}

static uint64_t digest_of(const PGresult *result, int *row, size_t table_count)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < table_count; i++, (*row)++) {
        digest = XXH3_64bits_withSeed(PQgetvalue(result, *row, 1),
                                      (size_t)PQgetlength(result, *row, 1), digest);
    }
    return digest;
}

static void inspect_again(struct feed_link *link, struct mailbox *mailbox, struct watch *watch,
                          uint64_t digest)
{
    struct feed_problems problems = {0};
    char *explanation = inspect_tables(link, watch, &problems) ? problems_explain(&problems) : NULL;
    if (explanation != NULL) {
        log_error("%s", explanation);
    }
    mailbox_lock(mailbox);
    if (!watch->is_served) {
        watch_post_loss(watch);
    }
    if (watch->digest != 0) {
        watch_post_all(watch);
    }
    mailbox_unlock(mailbox);
    watch->digest = digest;
    free(explanation);
    problems_free(&problems);
}

bool inspect_refresh(struct feed_link *link, struct mailbox *mailbox, uint64_t *position)
{
    const PGresult *result = ask_for_digests(link, mailbox);
    if (result == NULL) {
        return false;
    }
    if (catalog_flag(result, 0, "takes_any_standby")) {
        return feed_link_fail(link, any_standby_problem);
    }
    *position = feed_link_position(result, 0);
    uint64_t *digests = memory_new(mailbox->watch_count, sizeof *digests);
    int row = 0;
    for (size_t i = 0; i < mailbox->watch_count; i++) {
        digests[i] = digest_of(result, &row, count_tables(&mailbox->watches[i]));
    }
    for (size_t i = 0; i < mailbox->watch_count && link->problem == NULL; i++) {
        struct watch *watch = &mailbox->watches[i];
        const bool is_known = dependencies_digest(&watch->dependencies, link, &digests[i]);
        const uint64_t digest = digests[i] | 1; /* 0 stands for none yet */
        if (is_known && digest != watch->digest) {
            inspect_again(link, mailbox, watch, digest);
        }
    }
    free(digests);
    return link->problem == NULL;
}
