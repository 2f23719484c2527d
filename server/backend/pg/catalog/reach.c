#include <stdlib.h>

#include "proto/base/text.h"
#include "server/backend/pg/catalog/catalog.h"
#include "server/log/log.h"

extern const char reach_query[];

/* Every write transaction compares the fingerprint, so it leaves out the catalogs that hold nothing
 * for this source. The first entry in one of those shows in another part, such as a table's flags.
 */
static const char flags_part[] =
    "SELECT hashtext(ROW(oid, relname, relnamespace, relhastriggers, relhasrules, relhassubclass,"
    "  relchecks, row_security_active(oid))::text)::int8 FROM pg_class WHERE oid = ANY "
    "($1::text::oid[])";

static const char columns_part[] =
    " UNION ALL SELECT xmin::text::int8 + attrelid::int8 FROM pg_attribute"
    " WHERE attrelid = $2::text::regclass AND attnum > 0";

static const struct fingerprint_part {
    const char *needed; /* the column of reach.sql that says so; NULL: always */
    const char *catalog;
    const char *owner; /* its column that is among the objects */
    const char *id;
} parts[] = {
    {NULL, "pg_index", "indrelid", "indexrelid"},
    {"watch_triggers", "pg_trigger", "tgrelid", "oid"},
    {"watch_rules", "pg_rewrite", "ev_class", "oid"},
    {"watch_children", "pg_inherits", "inhparent", "inhrelid"},
    {"watch_checks", "pg_constraint", "conrelid", "oid"},
    {"watch_policies", "pg_policy", "polrelid", "oid"},
    {"watch_defaults", "pg_attrdef", "adrelid", "oid"},
    {"watch_functions", "pg_proc", "oid", "oid"},
    {"watch_types", "pg_type", "oid", "oid"},
    {"watch_types", "pg_constraint", "contypid", "oid"},
};

static const char *spell_fingerprint(struct source *source, const PGresult *found)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "SELECT sum(part) FROM (%s%s", flags_part,
                  source->table != NULL ? columns_part : "");
    for (const struct fingerprint_part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (part->needed == NULL || catalog_flag(found, 0, part->needed)) {
            buffer_printf(&sql,
                          " UNION ALL SELECT xmin::text::int8 + %s::int8 FROM %s"
                          " WHERE %s = ANY ($1::text::oid[])",
                          part->id, part->catalog, part->owner);
        }
    }
    const char *names = catalog_text(found, 0, "names");
    if (names[0] != '\0') {
        buffer_printf(&sql,
                      " UNION ALL SELECT oid::int8 FROM pg_proc WHERE proname = ANY (%s)"
                      " UNION ALL SELECT oid::int8 FROM pg_class WHERE relname = ANY (%s)"
                      "   AND relpersistence <> 't'",
                      names, names);
    }
    buffer_append_string(&sql, ") AS parts(part)");
    const char *kept = source_keep(source, buffer_string(&sql));
    buffer_free(&sql);
    return kept;
}

/* NULL if the column is. */
static const char *spell(struct source *source, const PGresult *found, const char *before,
                         const char *column, const char *after)
{
    const char *text = catalog_text(found, 0, column);
    return text[0] != '\0' ? arena_printf(&source->arena, "%s%s%s", before, text, after).data
                           : NULL;
}

/* From an SQL array, such as {1,2}. */
static struct table_set read_set(struct source *source, const PGresult *found, const char *column)
{
    const char *text = catalog_text(found, 0, column);
    struct table_set set = {arena_take(&source->arena, strlen(text) / 2 * sizeof *set.ids), 0};
    for (char *at = (char *)text; at[0] != '}' && at[1] != '}';) {
        set.ids[set.count++] = (int32_t)strtol(at + 1, &at, 10);
    }
    return set;
}

static struct reach read_reach(struct source *source, const PGresult *found)
{
    return (struct reach){
        .reason = spell(source, found, "", "reason", ""),
        .runs_code = catalog_flag(found, 0, "runs_code"),
        .writes_interact = catalog_flag(found, 0, "writes_interact"),
        .keeps_state = catalog_flag(found, 0, "keeps_state"),
        .defers = catalog_flag(found, 0, "defers"),
        .may_skip = catalog_flag(found, 0, "may_skip"),
        .has_rules = catalog_flag(found, 0, "has_rules"),
        .has_also_rules = catalog_flag(found, 0, "has_also_rules"),
        .diverts_inserts = catalog_flag(found, 0, "diverts_inserts"),
        .has_heirs = catalog_flag(found, 0, "has_heirs"),
        .defer_again = spell(source, found, "SET CONSTRAINTS ", "deferred", " DEFERRED"),
        .clear_settings = spell(source, found, "SELECT ", "settings", ""),
        .turn = (int32_t)strtol(catalog_text(found, 0, "turn"), NULL, 10),
        .writes = read_set(source, found, "writes"),
        .changes = read_set(source, found, "changes"),
        .uses = read_set(source, found, "uses"),
        .keeps_snapshot = catalog_flag(found, 0, "keeps_snapshot"),
        .fingerprint = spell_fingerprint(source, found),
        .objects = spell(source, found, "", "objects", ""),
        .written = spell(source, found, "", "written", ""),
    };
}

static void settle_batches(const struct catalog *catalog)
{
    const struct pipeline_config *config = catalog->config;
    struct source *source = catalog->source;
    const struct reach *reach = &source->reach;
    struct schema *schema = &source->schema;
    if (!schema->writable) {
        return;
    }
    if (config->batch_mode == BATCH_MODE_STEPWISE) {
        schema->stepwise_reason = "its batch_mode";
    } else if (config->batch_mode == BATCH_MODE_AUTO) {
        schema->stepwise_reason = reach->reason;
    }
    const bool allows_several = config->has_max_concurrency && config->settings.max_concurrency > 1;
    schema->is_serial =
        schema->stepwise_reason != NULL && reach->writes_interact && !allows_several;
    /* Behind a pooler, RESET ALL would also undo the pooler's own settings, for its other clients.
     */
    schema->writes_alone =
        schema->stepwise_reason != NULL && reach->keeps_state && catalog->has_pooler;
    /* Code that keeps a row's history may count on one write to it in each transaction. */
    schema->repeats_keys = config->has_repeat_keys
                               ? config->repeat_keys
                               : schema->kind == SCHEMA_TABLE && !reach->runs_code;
}

static bool list_side_effects(struct catalog *catalog, const PGresult *found)
{
    struct source *source = catalog->source;
    const PGresult *tables =
        catalog_query(catalog,
                      "SELECT format('%I.%I', nspname, relname) FROM pg_class c"
                      "  JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($1::oid[])",
                      catalog_text(found, 0, "other_rows"), NULL);
    if (tables == NULL) {
        return false;
    }
    struct names *names = &source->schema.side_effects;
    names->count = (size_t)PQntuples(tables);
    names->names = arena_take(&source->arena, names->count * sizeof *names->names);
    for (size_t i = 0; i < names->count; i++) {
        names->names[i] = (char *)source_keep(source, PQgetvalue(tables, (int)i, 0));
    }
    source->schema.only_deletes_have_side_effects = source->schema.kind == SCHEMA_TABLE &&
                                                    !source->reach.runs_code &&
                                                    !catalog_flag(found, 0, "updates_cascade");
    return true;
}

static bool take_fingerprint(struct catalog *catalog)
{
    struct source *source = catalog->source;
    const PGresult *result =
        catalog_query(catalog, source->reach.fingerprint, source->reach.objects, source->table);
    if (result != NULL) {
        source->fingerprint = source_keep(source, PQgetvalue(result, 0, 0));
    }
    return result != NULL;
}

bool reach_load(struct catalog *catalog, struct reach_start start)
{
    const char *command = catalog->config->command.text;
    const char *const values[] = {start.written, start.key, command != NULL ? command : "",
                                  start.scanned};
    const PGresult *found =
        catalog_check(catalog,
                      PQexecParams(catalog->connection, reach_query, COUNT_OF(values), NULL, values,
                                   NULL, NULL, 0),
                      "cannot read the catalog");
    if (found == NULL) {
        return false;
    }
    catalog->source->reach = read_reach(catalog->source, found);
    settle_batches(catalog);
    return list_side_effects(catalog, found) && take_fingerprint(catalog);
}

void reach_log(const struct schema *schema, const char *pipeline)
{
    if (schema->stepwise_reason != NULL) {
        const char *manner = schema->writes_alone ? ", each in its own transaction"
                             : schema->is_serial  ? " and one batch at a time"
                                                  : "";
        log_info("pipeline %s writes stepwise%s, because of %s", pipeline, manner,
                 schema->stepwise_reason);
    }
}
