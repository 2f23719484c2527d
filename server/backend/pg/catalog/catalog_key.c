/* A table pipeline's key: which unique index it is, and how that index compares. */
#include <stdlib.h>

#include "server/backend/pg/catalog/catalog_table.h"

/* A row for each part of each unique index that covers every row by plain columns. Equality is a
 * B-tree's third strategy. The GiST index of a key WITHOUT OVERLAPS numbers its operators as it
 * likes, and ON CONFLICT cannot update through it. */
static const char index_query[] =
    "SELECT i.indnkeyatts AS part_count, i.indisprimary AS is_primary,"
    "  i.indimmediate AND NOT i.indisexclusion AS can_arbitrate, a.attname AS name,"
    "  array_agg(a.attname) OVER (PARTITION BY i.indexrelid) AS columns,"
    "  format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname) AS equals,"
    "  CASE WHEN c.oid IS NOT NULL"
    "    THEN format(' COLLATE %s.%I', c.collnamespace::regnamespace, c.collname) END AS collate,"
    "  COALESCE(c.collisdeterministic, true) AS is_deterministic "
    "FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS part"
    "  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[part]"
    "  JOIN pg_opclass k ON k.oid = i.indclass[part]"
    "  JOIN pg_amop m ON m.amopfamily = k.opcfamily"
    "    AND m.amoplefttype = k.opcintype AND m.amoprighttype = k.opcintype"
    "  JOIN pg_operator o ON o.oid = m.amopopr"
    "    AND CASE WHEN i.indisexclusion THEN o.oprname = '=' ELSE m.amopstrategy = 3 END"
    "  LEFT JOIN pg_collation c ON c.oid = i.indcollation[part] "
    "WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid"
    "  AND i.indpred IS NULL AND i.indexprs IS NULL "
    "ORDER BY i.indisprimary DESC, i.indimmediate DESC, i.indexrelid, part";

static bool index_is_key(struct table *table, int row, int count)
{
    const struct names *key = &table->config->key;
    if (key->count == 0) {
        return catalog_flag(table->indexes, row, "is_primary");
    }
    for (size_t i = 0; i < key->count; i++) {
        const struct field_config *field =
            table_find_field(table, key->names[i], table->config->key_line);
        if (field == NULL || catalog_find_row(table->indexes, row, count, field->column) < 0) {
            return false;
        }
    }
    return key->count == (size_t)count;
}

static bool refuse_key(struct table *table)
{
    const struct names *key = &table->config->key;
    struct buffer names = {0};
    for (size_t i = 0; i < key->count; i++) {
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", key->names[i]);
    }
    table->catalog->line = table->config->key_line;
    catalog_refuse(
        table->catalog,
        "no unique index of %s covers exactly the key (%s); CREATE UNIQUE INDEX CONCURRENTLY "
        "on its columns, with no WHERE and no expression",
        table->source->table, buffer_string(&names));
    buffer_free(&names);
    return false;
}

static bool choose_index(struct table *table)
{
    for (int row = 0; row < PQntuples(table->indexes); row += table->key_count) {
        table->key_row = row;
        table->key_count = (int)strtol(catalog_text(table->indexes, row, "part_count"), NULL, 10);
        if (row + table->key_count <= PQntuples(table->indexes) &&
            index_is_key(table, row, table->key_count)) {
            table->source->can_arbitrate = catalog_flag(table->indexes, row, "can_arbitrate");
            return true;
        }
    }
    if (table->config->key.count == 0) {
        return catalog_refuse(table->catalog,
                              "table %s has no primary key; add one, or name the fields of a "
                              "unique index with `key:`",
                              table->source->table);
    }
    return refuse_key(table);
}

static const struct field_config *key_field(struct table *table, int part)
{
    const struct pipeline_config *config = table->config;
    if (config->key.count > 0) {
        return table_find_field(table, config->key.names[part], config->key_line);
    }
    const char *column = catalog_text(table->indexes, table->key_row + part, "name");
    for (size_t i = 0; i < table->field_count; i++) {
        if (strcmp(table->fields[i].column, column) == 0) {
            return &table->fields[i];
        }
    }
    table->catalog->line = table->fields[0].line;
    catalog_refuse(table->catalog, "`fields` leaves out `%s`, a column of the key; add it", column);
    return NULL;
}

static bool add_parts(struct table *table)
{
    struct source *source = table->source;
    for (int part = 0; part < table->key_count; part++) {
        const struct field_config *field = key_field(table, part);
        if (field == NULL || !table_add_field(table, field, true)) {
            return false;
        }
        if (table_is_stamped(table, field->column)) {
            return catalog_refuse(table->catalog,
                                  "`%s` is part of the key, so it cannot be "
                                  "`touch` or `created`; choose another column",
                                  field->column);
        }
        const int row =
            catalog_find_row(table->indexes, table->key_row, table->key_count, field->column);
        struct column *column = &source->columns[part];
        column->equals = source_keep(source, catalog_text(table->indexes, row, "equals"));
        column->collate = source_keep(source, catalog_text(table->indexes, row, "collate"));
        column->type.is_exact &= catalog_flag(table->indexes, row, "is_deterministic");
    }
    source->schema.key_count = (uint16_t)table->key_count;
    catalog_study_key(table->catalog);
    return true;
}

bool table_add_key(struct table *table)
{
    struct catalog *catalog = table->catalog;
    table->indexes =
        catalog_query(catalog, index_query, catalog_text(table->relation, 0, "oid"), NULL);
    return table->indexes != NULL && choose_index(table) && catalog->error->message == NULL &&
           add_parts(table);
}
