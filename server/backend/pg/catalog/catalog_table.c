/* A table pipeline: its columns, and what the configuration says about them. */
#include "server/backend/pg/catalog/catalog_table.h"

#include "proto/base/text.h"
#include "server/backend/pg/sql/sql.h"

static const char relation_query[] =
    "SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS name,"
    "  c.relkind IN ('r', 'p', 'm') AS is_table, c.relkind = 'm' AS is_view,"
    "  row_security_active(c.oid) AS row_security, quote_ident(current_user) AS role,"
    "  has_any_column_privilege(c.oid, 'UPDATE') AS may_lock "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
    "WHERE c.oid = COALESCE(to_regclass($1), to_regclass(quote_ident($1)))";

static const char column_query[] =
    "SELECT attname AS name, quote_ident(attname) AS quoted, atttypid AS type,"
    "  atttypmod AS modifier, attnotnull AS not_null,"
    "  atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL AS has_default,"
    "  attgenerated <> '' OR attidentity = 'a' AS is_generated,"
    "  attidentity <> ''"
    "    OR EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary"
    "               AND attnum = ANY (indkey[0:indnkeyatts - 1]))"
    "    OR EXISTS (SELECT FROM pg_attrdef d JOIN pg_depend p"
    "               ON p.classid = 'pg_attrdef'::regclass AND p.objid = d.oid"
    "               JOIN pg_sequence s ON s.seqrelid = p.refobjid"
    "               WHERE d.adrelid = attrelid AND d.adnum = attnum) AS identifies,"
    "  has_column_privilege(attrelid, attnum, 'SELECT') AS may_select,"
    "  has_column_privilege(attrelid, attnum, 'INSERT') AS may_insert,"
    "  has_column_privilege(attrelid, attnum, 'UPDATE') AS may_update "
    "FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
    "WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/* The columns that no constraint, generated column or index can find fault with, in any of the
 * tables in $1. An ordinary index refuses only a long value. */
static const char unconstrained_query[] =
    "SELECT attname AS name, bool_or(i.indrelid IS NOT NULL) AS is_indexed "
    "FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid"
    "  LEFT JOIN pg_index i ON i.indrelid = attrelid AND attnum = ANY (indkey) "
    "WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 GROUP BY attname "
    "HAVING NOT bool_or(indisunique IS TRUE"
    "  OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype <> 'n'"
    "             AND conkey && ARRAY[attnum, 0::int2])"
    "  OR EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid"
    "             AND (indexprs IS NOT NULL OR indpred IS NOT NULL AND indisunique))"
    "  OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = a.attrelid AND attgenerated <> '')"
    "  OR c.relispartition AND NOT pg_partition_root(c.oid) = ANY ($1::oid[]))";

static int find_column(struct table *table, const char *name, int line)
{
    const int row = catalog_find_row(table->columns, 0, PQntuples(table->columns), name);
    table->catalog->line = line;
    if (row < 0) {
        catalog_refuse(table->catalog,
                       "table %s has no column `%s`; name one of its columns, in the same case",
                       table->source->table, name);
    }
    return row;
}

const struct field_config *table_find_field(struct table *table, const char *name, int line)
{
    for (size_t i = 0; i < table->field_count; i++) {
        if (strcmp(table->fields[i].name, name) == 0) {
            return &table->fields[i];
        }
    }
    table->catalog->line = line;
    catalog_refuse(table->catalog, "`%s` is not a field of this pipeline; name %s", name,
                   table->config->field_count > 0 ? "one listed under `fields`"
                                                  : "a column of the table, in the same case");
    return NULL;
}

static bool query_catalog(struct table *table)
{
    struct catalog *catalog = table->catalog;
    const char *name = table->config->table.text;
    catalog->line = table->config->table.line;
    table->relation = catalog_try(catalog, relation_query, name, NULL);
    if (table->relation == NULL || PQntuples(table->relation) == 0) {
        return catalog_refuse(
            catalog,
            "table %s does not exist; create it, or give its schema as in "
            "schema.table, and put a name with capitals or spaces in double quotes",
            name);
    }
    if (!catalog_flag(table->relation, 0, "is_table")) {
        return catalog_refuse(catalog, "%s is not a table; serve it with a `query:`", name);
    }
    struct source *source = table->source;
    source->table = source_keep(source, catalog_text(table->relation, 0, "name"));
    table->columns =
        catalog_query(catalog, column_query, catalog_text(table->relation, 0, "oid"), NULL);
    if (table->columns == NULL) {
        return false;
    }
    source->row_security = catalog_flag(table->relation, 0, "row_security");
    source->may_lock = catalog_flag(table->relation, 0, "may_lock");
    source->schema.source = source->table;
    source->schema.readable = true;
    source->schema.writable =
        !table->config->read_only && !catalog_flag(table->relation, 0, "is_view");
    return true;
}

static void list_fields(struct table *table)
{
    table->fields = table->config->fields;
    table->field_count = table->config->field_count;
    if (table->field_count == 0) {
        table->field_count = (size_t)PQntuples(table->columns);
        table->fields =
            arena_take(&table->source->arena, table->field_count * sizeof *table->fields);
        for (size_t i = 0; i < table->field_count; i++) {
            char *name = PQgetvalue(table->columns, (int)i, PQfnumber(table->columns, "name"));
            table->fields[i] = (struct field_config){
                .name = name, .column = name, .line = table->config->table.line};
        }
    }
    source_reserve(table->source, table->field_count);
}

static bool require_privilege(struct table *table, int row, const char *flag, const char *privilege)
{
    if (catalog_flag(table->columns, row, flag)) {
        return true;
    }
    const char *role = catalog_text(table->relation, 0, "role");
    const bool is_write = strcmp(privilege, "SELECT") != 0;
    return catalog_refuse(table->catalog,
                          "role %s lacks the %s privilege on column %s; run GRANT %s ON %s TO %s%s",
                          role, privilege, catalog_text(table->columns, row, "quoted"), privilege,
                          table->source->table, role, is_write ? ", or set `read_only: true`" : "");
}

static bool may_write(struct table *table, int row, bool updates)
{
    return !table->source->schema.writable ||
           (require_privilege(table, row, "may_insert", "INSERT") &&
            (!updates || require_privilege(table, row, "may_update", "UPDATE")));
}

bool table_is_stamped(const struct table *table, const char *column)
{
    const char *touch = table->config->touch.text;
    const char *created = table->config->created.text;
    return (touch != NULL && strcmp(touch, column) == 0) ||
           (created != NULL && strcmp(created, column) == 0);
}

static bool set_rules(struct table *table, struct field *field, const struct field_config *config)
{
    if (config->min == NULL && config->max == NULL) {
        return true;
    }
    field->min = config->min;
    field->max = config->max;
    return field->type == FIELD_INTEGER || field->type == FIELD_DECIMAL ||
           catalog_refuse(table->catalog,
                          "`min` and `max` are for numbers, but `%s` is %s; "
                          "remove them",
                          config->name, field->sql_type);
}

bool table_add_field(struct table *table, const struct field_config *config, bool is_key)
{
    const PGresult *columns = table->columns;
    const int row = find_column(table, config->column, config->line);
    struct column column = {0};
    if (row < 0 || !catalog_describe_type(table->catalog, catalog_text(columns, row, "type"),
                                          catalog_text(columns, row, "modifier"), &column.type)) {
        return false;
    }
    const bool is_given =
        !catalog_flag(columns, row, "is_generated") && !table_is_stamped(table, config->column);
    column.name = source_keep(table->source, config->column);
    column.quoted = source_keep(table->source, catalog_text(columns, row, "quoted"));
    column.insertable = is_given;
    column.resets = is_given && !is_key && !catalog_flag(columns, row, "identifies");

    const uint16_t number = source_add_field(table->source, config->name, &column);
    struct field *field = &table->source->fields[number];
    field->input = is_given || is_key;
    field->nullable = !catalog_flag(columns, row, "not_null");
    field->has_default = catalog_flag(columns, row, "has_default");
    return set_rules(table, field, config) && (!is_given || may_write(table, row, !is_key));
}

static uint16_t number_of(const struct table *table, const char *name)
{
    return schema_find(&table->source->schema, text_of(name), 0);
}

static bool add_other_fields(struct table *table)
{
    for (size_t i = 0; i < table->field_count; i++) {
        if (number_of(table, table->fields[i].name) == NO_FIELD &&
            !table_add_field(table, &table->fields[i], false)) {
            return false;
        }
    }
    return true;
}

static bool set_version(struct table *table)
{
    const struct setting *version = &table->config->version;
    struct schema *schema = &table->source->schema;
    if (version->text == NULL) {
        return true;
    }
    if (table_find_field(table, version->text, version->line) == NULL) {
        return false;
    }
    schema->version = number_of(table, version->text);
    table->source->columns[schema->version].type.is_compared = true;
    table->catalog->line = version->line;
    const struct field *field = &schema->fields[schema->version];
    if (schema->version < schema->key_count || !field->input) {
        return catalog_refuse(table->catalog,
                              "the version must be a field that callers send, "
                              "outside the key; choose another than `%s`",
                              version->text);
    }
    return (field->type != FIELD_JSON && field->type != FIELD_ARRAY) ||
           catalog_refuse(table->catalog,
                          "`%s` is %s, which cannot be a version; choose another field",
                          version->text, field->sql_type);
}

static bool set_stamp(struct table *table, const struct setting *stamp, bool updates,
                      const char **quoted)
{
    if (stamp->text == NULL) {
        return true;
    }
    const int row = find_column(table, stamp->text, stamp->line);
    struct sql_type type;
    if (row < 0 || !catalog_describe_type(table->catalog, catalog_text(table->columns, row, "type"),
                                          "-1", &type)) {
        return false;
    }
    if (type.field_type != FIELD_TIMESTAMP && type.field_type != FIELD_DATE) {
        return catalog_refuse(table->catalog,
                              "column `%s` is %s and cannot hold now(); name a "
                              "timestamp column",
                              stamp->text, type.declared);
    }
    *quoted = source_keep(table->source, catalog_text(table->columns, row, "quoted"));
    return may_write(table, row, updates);
}

static bool add_outputs(struct table *table)
{
    const struct pipeline_config *config = table->config;
    const size_t count = config->returns.count > 0 ? config->returns.count : table->field_count;
    for (size_t i = 0; i < count; i++) {
        const char *name =
            config->returns.count > 0 ? config->returns.names[i] : table->fields[i].name;
        if (table_find_field(table, name, config->returns_line) == NULL) {
            return false;
        }
        const uint16_t number = number_of(table, name);
        if (!table->source->fields[number].output) {
            source_add_output(table->source, number);
        }
    }
    table->source->schema.bare = config->returns_bare;
    return true;
}

static bool may_read(struct table *table)
{
    const struct schema *schema = &table->source->schema;
    for (uint16_t i = 0; i < schema->field_count; i++) {
        const int row =
            find_column(table, table->source->columns[i].name, table->config->table.line);
        const bool is_read =
            i < schema->key_count || i == schema->version || schema->fields[i].output;
        if (is_read && !require_privilege(table, row, "may_select", "SELECT")) {
            return false;
        }
    }
    return true;
}

static bool find_reach(struct table *table)
{
    struct source *source = table->source;
    const char *oid = catalog_text(table->relation, 0, "oid");
    const char *key = catalog_text(table->indexes, table->key_row, "columns");
    if (!reach_load(
            table->catalog,
            (struct reach_start){arena_printf(&source->arena, "{%s}", oid).data, "{}", key})) {
        return false;
    }
    source->can_arbitrate &= !source->reach.has_rules;
    return true;
}

static bool mark_unconstrained(struct table *table)
{
    struct source *source = table->source;
    if (source->schema.version == NO_FIELD || source->row_security ||
        source->reach.reason != NULL || source->schema.stepwise_reason != NULL) {
        return true;
    }
    const PGresult *columns =
        catalog_query(table->catalog, unconstrained_query, source->reach.written, NULL);
    for (uint16_t i = 0; columns != NULL && i < source->schema.field_count; i++) {
        const struct column *column = &source->columns[i];
        const int row = catalog_find_row(columns, 0, PQntuples(columns), column->name);
        source->fields[i].is_unconstrained =
            row >= 0 && (!catalog_flag(columns, row, "is_indexed") ||
                         (column->type.is_bounded && !column->type.is_string));
    }
    return columns != NULL;
}

static bool make_read(struct table *table)
{
    struct source *source = table->source;
    const enum field_type type = source->fields[0].type;
    source->reads_by_key = source->schema.key_count == 1 && source->schema.exact_key &&
                           table->config->settings.deduplicate &&
                           (type == FIELD_INTEGER || type == FIELD_TEXT || type == FIELD_UUID);
    struct buffer sql = {0};
    sql_put_read(&sql, source);
    source->statement = source_keep(source, buffer_string(&sql));
    buffer_free(&sql);
    return catalog_check(table->catalog,
                         PQprepare(table->catalog->connection, "", source->statement, 0, NULL),
                         "this table cannot be read by its key") != NULL;
}

bool catalog_load_table(struct catalog *catalog)
{
    const struct pipeline_config *config = catalog->config;
    struct source *source = catalog->source;
    struct table table = {.catalog = catalog, .config = config, .source = source};
    if (!query_catalog(&table)) {
        return false;
    }
    list_fields(&table);
    return table_add_key(&table) && add_other_fields(&table) && set_version(&table) &&
           add_outputs(&table) && may_read(&table) &&
           set_stamp(&table, &config->touch, true, &source->touch) &&
           set_stamp(&table, &config->created, false, &source->created) && find_reach(&table) &&
           mark_unconstrained(&table) && make_read(&table);
}
