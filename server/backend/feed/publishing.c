#include "server/backend/feed/publishing.h"

#include <stdlib.h>

#include "server/backend/feed/family.h"
#include "server/backend/pg/catalog/catalog.h"
#include "server/base/memory.h"

#define GIVEN_TABLE TABLE_OID_SQL("$1::text")
#define GIVEN_FAMILY FAMILY_SQL(GIVEN_TABLE)

/* From PostgreSQL 18 on, a generated column in a replica identity must be published, and a virtual
 * one cannot be. */
#define IS_GENERATED "(attgenerated <> '' AND current_setting('server_version_num')::int >= 180000)"

/* Whether all tables in publication `u` would still take UPDATE and DELETE if it published them:
 * each has a primary key for its identity, no column list, and no filter on another column. */
#define MAY_PUBLISH_ALL                                                                            \
    "NOT u.puballtables AND NOT EXISTS (SELECT FROM pg_get_publication_tables('carpool') t"        \
    "  JOIN pg_class m ON m.oid = t.relid"                                                         \
    "  LEFT JOIN pg_index k ON k.indrelid = m.oid AND k.indisprimary AND k.indimmediate"           \
    "  LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (u.oid, m.oid)"                  \
    "  WHERE m.relreplident <> 'd' OR k.indrelid IS NULL OR to_jsonb(r) ->> 'prattrs' IS NOT NULL" \
    "    OR EXISTS (SELECT FROM pg_attribute"                                                      \
    "      WHERE attrelid = m.oid AND attnum = ANY (k.indkey) AND " IS_GENERATED ")"               \
    "    OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid)"            \
    "      AND refobjsubid > 0 AND refobjsubid <> ALL (k.indkey)))"

/* Columns that not every version has are read through JSON. `identity_is_used` means by another
 * publication, whose subscribers rely on it, or by a column list, which must cover it. */
static const char family_query[] = GIVEN_FAMILY
    ", published AS MATERIALIZED ("
    "  SELECT format('%I.%I', schemaname, tablename) AS name, pubname = 'carpool' AS is_ours,"
    "    to_jsonb(t) ->> 'rowfilter' IS NOT NULL AS is_filtered,"
    "    pubupdate OR pubdelete AS needs_identity"
    "  FROM pg_publication_tables t JOIN pg_publication USING (pubname)) "
    "SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS name,"
    "  c.oid IN (TABLE below) AND c.relkind <> 'p' AS holds_rows,"
    "  c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid >= 16384 AS is_logged,"
    "  row_security_active(c.oid) AS row_security,"
    "  c.relkind = 'p' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid"
    "    AND indisprimary AND indimmediate) AS makes_keyless_partitions,"
    "  CASE c.relreplident WHEN 'f' THEN g.has_virtual IS NOT TRUE"
    "    ELSE i.columns IS NOT NULL END AS has_identity,"
    "  c.relreplident = 'f' OR i.columns @> $2::name[] AS has_old_key,"
    "  g.columns IS NOT NULL AS has_generated,"
    "  (c.relreplident = 'f' AND NOT g.has_virtual OR g.columns && i.columns)"
    "    AND to_jsonb(u) ->> 'pubgencols' IS DISTINCT FROM 's' AS must_publish_generated,"
    "  p.is_elsewhere OR EXISTS (SELECT FROM pg_publication_rel r WHERE prrelid IN (TABLE above"
    "    UNION SELECT c.oid) AND to_jsonb(r) ->> 'prattrs' IS NOT NULL) AS identity_is_used,"
    "  x.name AS spare_index, x.has_key AS spare_index_has_key,"
    "  p.is_filtered IS NOT NULL AS is_published, p.is_filtered,"
    "  u.oid IS NOT NULL AS has_publication, a.publishes_all,"
    "  CASE WHEN NOT a.publishes_all THEN " MAY_PUBLISH_ALL " END AS may_publish_all "
    "FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace"
    "  LEFT JOIN pg_publication u ON u.pubname = 'carpool'"
    "  LEFT JOIN LATERAL (SELECT quote_ident(d.relname) AS name,"
    "      array_agg(attname) @> $2::name[] AS has_key"
    "    FROM pg_index JOIN pg_class d ON d.oid = indexrelid JOIN pg_attribute"
    "      ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])"
    "    WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid"
    "      AND indpred IS NULL AND indexprs IS NULL"
    "    GROUP BY d.relname, indisprimary HAVING bool_and(attnotnull AND NOT " IS_GENERATED ")"
    "    ORDER BY has_key DESC, indisprimary DESC, name LIMIT 1) x ON true,"
    "  LATERAL (SELECT u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate"
    "    AS publishes_all) a,"
    "  LATERAL (SELECT array_agg(attname) AS columns, bool_or(attgenerated = 'v') AS has_virtual"
    "    FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND " IS_GENERATED ") g,"
    "  LATERAL (SELECT array_agg(attname) AS columns FROM pg_index JOIN pg_attribute"
    "      ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])"
    "    WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE c.relreplident"
    "      WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) i,"
    "  LATERAL (SELECT bool_or(is_filtered) FILTER (WHERE is_ours) AS is_filtered,"
    "      bool_or(needs_identity AND NOT is_ours) AS is_elsewhere"
    "    FROM published WHERE name IN ("
    "      SELECT format('%s.%I', a.relnamespace::regnamespace, a.relname) FROM pg_class a"
    "      WHERE a.oid = ANY ("
    "        ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)) || c.oid))) p "
    "ORDER BY c.oid = " GIVEN_TABLE " DESC, c.oid";

const PGresult *publishing_describe(struct feed_link *link, const char *table, const char *key)
{
    return feed_link_query(link, family_query, table, key);
}

/* A statement that gives a table a replica identity, for the caller to free; or NULL if none is
 * safe. */
static char *advise_identity(const PGresult *family, int row, bool index_will_do)
{
    const char *name = catalog_text(family, row, "name");
    const char *index = catalog_text(family, row, "spare_index");
    if (catalog_flag(family, row, "identity_is_used")) {
        return NULL;
    }
    if (!catalog_flag(family, row, "has_generated")) {
        return memory_printf("ALTER TABLE %s REPLICA IDENTITY FULL;", name);
    }
    if (*index == '\0' || !index_will_do) {
        return NULL;
    }
    return memory_printf("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s;", name, index);
}

/* What must be so before a table is published, or it would refuse every UPDATE and DELETE. */
static void judge_identity(struct inspection *inspection, const PGresult *family, int row)
{
    const char *name = catalog_text(family, row, "name");
    if (!catalog_flag(family, row, "is_logged")) {
        problems_add(inspection, OBSTACLE,
                     "%s is a view, a sequence, or an unlogged, foreign or system table, and is "
                     "not in the log; use ordinary tables",
                     name);
    }
    if (catalog_flag(family, row, "must_publish_generated")) {
        problems_add(inspection, FIX,
                     "ALTER PUBLICATION carpool SET (publish_generated_columns = stored);");
    }
    if (catalog_flag(family, row, "has_identity")) {
        return;
    }
    char *sql = advise_identity(family, row, true);
    if (sql != NULL) {
        problems_add(inspection, FIX, "%s", sql);
    } else {
        problems_add(inspection, OBSTACLE,
                     "%s has no replica identity that can be published; give it a primary key and "
                     "the default replica identity",
                     name);
    }
    free(sql);
}

static void judge_membership(struct inspection *inspection, const PGresult *family, int row)
{
    /* Publishing a table brings its partitions, and the children that it has at the time. */
    const int advised = catalog_flag(family, 0, "is_published") ? row : 0;
    const char *name = catalog_text(family, advised, "name");
    if (catalog_flag(family, row, "is_filtered")) {
        problems_add(inspection, OBSTACLE,
                     "publication carpool has a row filter on %s; add it with no WHERE", name);
    } else if (catalog_flag(family, row, "is_published")) {
        return;
    } else if (catalog_flag(family, advised, "makes_keyless_partitions")) {
        problems_add(inspection, OBSTACLE,
                     "%s has no primary key, so if it were published each new partition would "
                     "refuse UPDATE and DELETE; give it one",
                     name);
    } else {
        problems_add(inspection, FIX, "ALTER PUBLICATION carpool ADD TABLE %s;", name);
    }
}

static void judge_publication(struct inspection *inspection, const PGresult *family)
{
    if (!catalog_flag(family, 0, "has_publication")) {
        problems_add(inspection, FIX, "CREATE PUBLICATION carpool;");
    } else if (catalog_flag(family, 0, "may_publish_all")) {
        problems_add(
            inspection, FIX,
            "ALTER PUBLICATION carpool SET (publish = 'insert, update, delete, truncate');");
    } else if (!catalog_flag(family, 0, "publishes_all")) {
        problems_add(inspection, OBSTACLE,
                     "publication carpool leaves out a kind of change, and has tables that might "
                     "refuse UPDATE and DELETE if it did not; rename it, and start again");
    }
}

void publishing_judge(struct inspection *inspection, const PGresult *family)
{
    if (catalog_flag(family, 0, "row_security")) {
        problems_add(inspection, OBSTACLE,
                     "%s has row-level security, and the log does not say when that hides a row; "
                     "use a role with BYPASSRLS",
                     catalog_text(family, 0, "name"));
    }
    judge_publication(inspection, family);
    for (int row = 0; row < PQntuples(family); row++) {
        if (catalog_flag(family, row, "holds_rows")) {
            judge_identity(inspection, family, row);
        }
    }
    for (int row = 0; row < PQntuples(family); row++) {
        if (catalog_flag(family, row, "holds_rows")) {
            judge_membership(inspection, family, row);
        }
    }
}

/* A partition does not inherit its replica identity, so each needs a statement. */
bool publishing_has_old_keys(const PGresult *family, struct buffer *sql)
{
    bool has_all = true;
    bool is_curable = true;
    buffer_clear(sql);
    for (int row = 0; row < PQntuples(family); row++) {
        if (catalog_flag(family, row, "holds_rows") && !catalog_flag(family, row, "has_old_key")) {
            char *cure =
                advise_identity(family, row, catalog_flag(family, row, "spare_index_has_key"));
            has_all = false;
            is_curable &= cure != NULL;
            buffer_printf(sql, " %s", cure != NULL ? cure : "");
            free(cure);
        }
    }
    if (!is_curable) {
        buffer_clear(sql);
    }
    return has_all;
}
