/* A pipeline on the user's own SQL: its params, and what preparing the statement shows. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "proto/base/text.h"
#include "server/backend/pg/catalog/catalog.h"
#include "server/backend/pg/sql/oids.h"
#include "server/backend/pg/sql/sql.h"

enum {
    MOST_RESULT_COLUMNS = 1664, /* PostgreSQL's own limit */
    NUMBER_TEXT_SIZE = 16,
};

static const char param_query[] = "SELECT to_regtype($1)::oid AS type, quote_ident($2) AS quoted";

static bool add_param(struct catalog *catalog, const struct param_config *param)
{
    struct source *source = catalog->source;
    catalog->line = param->line;
    const PGresult *result = catalog_try(catalog, param_query, param->type, param->name);
    if (result == NULL || PQgetisnull(result, 0, 0)) {
        return catalog_refuse(catalog,
                              "param `%s` has the unknown type `%s`; name an SQL type, "
                              "such as bigint or text",
                              param->name, param->type);
    }
    struct column column = {
        .name = param->name,
        .quoted = source_keep(source, catalog_text(result, 0, "quoted")),
        .collate = "",
    };
    if (!catalog_describe_param(catalog, catalog_text(result, 0, "type"), param->type,
                                &column.type)) {
        return false;
    }
    source->fields[source_add_field(source, param->name, &column)].input = true;
    return true;
}

/* Adds the params that are not fields yet: all of them, or just the one named. */
static bool add_params(struct catalog *catalog, const char *name)
{
    const struct pipeline_config *config = catalog->config;
    for (size_t i = 0; i < config->param_count; i++) {
        const struct param_config *param = &config->params[i];
        if ((name == NULL || strcmp(name, param->name) == 0) &&
            schema_find(&catalog->source->schema, text_of(param->name), 0) == NO_FIELD &&
            !add_param(catalog, param)) {
            return false;
        }
    }
    return true;
}

static bool add_inputs(struct catalog *catalog)
{
    const struct names *key = &catalog->config->key;
    struct schema *schema = &catalog->source->schema;
    for (size_t i = 0; i < key->count; i++) {
        if (!add_params(catalog, key->names[i])) {
            return false;
        }
    }
    schema->key_count = schema->field_count;
    if (!add_params(catalog, NULL)) {
        return false;
    }
    if (schema->kind == SCHEMA_QUERY) {
        schema->key_count = schema->field_count;
    }
    catalog_study_key(catalog);
    return true;
}

static const char *skip_blanks_and_comments(const char *sql)
{
    for (;;) {
        const char *comment_end = strncmp(sql, "/*", 2) == 0 ? strstr(sql + 2, "*/") : NULL;
        if (isspace((unsigned char)*sql)) {
            sql++;
        } else if (strncmp(sql, "--", 2) == 0) {
            sql = strchrnul(sql, '\n');
        } else if (comment_end != NULL) {
            sql = comment_end + 2;
        } else {
            return sql;
        }
    }
}

static bool take_keyword(const char **sql, const char *keyword)
{
    const char *start = skip_blanks_and_comments(*sql);
    const size_t size = strlen(keyword);
    if (strncasecmp(start, keyword, size) != 0 || isalnum((unsigned char)start[size]) ||
        start[size] == '_') {
        return false;
    }
    *sql = start + size;
    return true;
}

static void put_batch_definition(struct buffer *sql, const struct source *source)
{
    buffer_append_string(sql, "batch AS (");
    sql_put_params_as_table(sql, source);
    buffer_append_string(sql, ")");
}

/* A WITH that changes data must stay outermost, so `batch` joins the user's own list. */
static void put_statement(struct buffer *sql, const struct source *source, const char *own)
{
    const bool has_with = take_keyword(&own, "with");
    const bool is_recursive = has_with && take_keyword(&own, "recursive");
    buffer_append_string(sql, is_recursive ? "WITH RECURSIVE " : "WITH ");
    put_batch_definition(sql, source);
    buffer_printf(sql, "%s %s", has_with ? "," : "", own);
}

/* Arrays are answered as JSON, which takes a SELECT around the user's statement. */
static void put_wrapped_statement(struct buffer *sql, const struct source *source, const char *own)
{
    struct carpool_text bare = text_of(own);
    while (bare.size > 0 && strchr("; \t\r\n", own[bare.size - 1]) != NULL) {
        bare.size--;
    }
    buffer_append_string(sql, "WITH ");
    put_batch_definition(sql, source);
    buffer_printf(sql, ", t AS (%.*s\n) SELECT t.n", TEXT_ARGS(bare));
    sql_put_outputs(sql, source);
    buffer_append_string(sql, " FROM t");
}

static const PGresult *prepare(struct catalog *catalog, struct buffer *sql, const char *what)
{
    struct source *source = catalog->source;
    source->statement = source_keep(source, buffer_string(sql));
    buffer_free(sql);
    if (catalog_check(catalog, PQprepare(catalog->connection, "", source->statement, 0, NULL),
                      what) == NULL) {
        return NULL;
    }
    return catalog_check(catalog, PQdescribePrepared(catalog->connection, ""), what);
}

static bool add_output(struct catalog *catalog, const PGresult *description, int position)
{
    struct source *source = catalog->source;
    const char *name = PQfname(description, position);
    for (int earlier = 0; earlier < position; earlier++) {
        if (strcmp(PQfname(description, earlier), name) == 0) {
            return catalog_refuse(catalog,
                                  "this SQL returns two columns named `%s`; rename one "
                                  "with AS",
                                  name);
        }
    }
    if (position == source->number_column) {
        return true;
    }
    char oid[NUMBER_TEXT_SIZE];
    char modifier[NUMBER_TEXT_SIZE];
    (void)snprintf(oid, sizeof oid, "%u", PQftype(description, position));
    (void)snprintf(modifier, sizeof modifier, "%d", PQfmod(description, position));
    const PGresult *quoted = catalog_query(catalog, "SELECT quote_ident($1)", name, NULL);
    struct column column = {.name = source_keep(source, name)};
    if (quoted == NULL || !catalog_describe_type(catalog, oid, modifier, &column.type)) {
        return false;
    }
    column.quoted = source_keep(source, PQgetvalue(quoted, 0, 0));
    source_add_output(source, source_add_field(source, name, &column));
    return true;
}

static bool add_outputs(struct catalog *catalog, const PGresult *description)
{
    struct source *source = catalog->source;
    source->number_column = PQfnumber(description, "n");
    if (PQnfields(description) == 0 && source->schema.kind == SCHEMA_COMMAND) {
        return true;
    }
    const Oid type = source->number_column >= 0 ? PQftype(description, source->number_column) : 0;
    if (type != OID_INT8 && type != OID_INT4) {
        return catalog_refuse(catalog,
                              "this SQL must return the column n of `batch`, which says "
                              "whose row each is; add it, as in SELECT b.n, ... FROM batch b");
    }
    for (int position = 0; position < PQnfields(description); position++) {
        if (!add_output(catalog, description, position)) {
            return false;
        }
    }
    source->outputs_bounded &= !source->schema.many;
    return true;
}

static bool returns_arrays(const struct source *source)
{
    for (uint16_t i = 0; i < source->output_count; i++) {
        if (source->fields[source->outputs[i]].type == FIELD_ARRAY) {
            return true;
        }
    }
    return false;
}

/* Privileges are checked only when a plan is made; EXPLAIN makes one, and runs nothing. */
static bool check_plan(struct catalog *catalog, int param_count)
{
    struct source *source = catalog->source;
    const char **empty = arena_take(&source->arena, (size_t)param_count * sizeof *empty);
    for (int i = 0; i < param_count; i++) {
        empty[i] = "{}";
    }
    const char *sql =
        arena_printf(&source->arena, "EXPLAIN (FORMAT JSON) %s", source->statement).data;
    const PGresult *plan = catalog_check(
        catalog, PQexecParams(catalog->connection, sql, param_count, NULL, empty, NULL, NULL, 0),
        "this SQL cannot run");
    if (plan != NULL && source->schema.kind == SCHEMA_QUERY &&
        strstr(PQgetvalue(plan, 0, 0), "\"Node Type\": \"ModifyTable\"") != NULL) {
        return catalog_refuse(catalog, "a `query` runs read-only, but this SQL writes; make it a "
                                       "`command`");
    }
    return plan != NULL;
}

/* Planning the command has locked the tables that it uses. Not for jobs, which share nothing. */
static bool find_reach(struct catalog *catalog)
{
    static const char locked_query[] =
        "SELECT COALESCE(array_agg(relation) FILTER (WHERE mode = 'RowExclusiveLock'), '{}'),"
        "  COALESCE(array_agg(relation) FILTER (WHERE mode <> 'RowExclusiveLock'), '{}') "
        "FROM pg_locks JOIN pg_class c ON c.oid = relation "
        "WHERE pid = pg_backend_pid() AND relation >= 16384 AND relkind NOT IN ('i', 'I', 'S')";
    const PGresult *locked = catalog_query(catalog, locked_query, NULL, NULL);
    return locked != NULL &&
           reach_load(catalog, (struct reach_start){PQgetvalue(locked, 0, 0),
                                                    PQgetvalue(locked, 0, 1), "{}"});
}

bool catalog_load_own_sql(struct catalog *catalog)
{
    const struct pipeline_config *config = catalog->config;
    struct source *source = catalog->source;
    const bool is_query = config->query.text != NULL;
    const struct setting *own = is_query ? &config->query : &config->command;
    source->schema.kind = is_query ? SCHEMA_QUERY : SCHEMA_COMMAND;
    source->schema.readable = is_query;
    source->schema.writable = !is_query;
    source->schema.many = config->many;
    source_reserve(source, config->param_count + MOST_RESULT_COLUMNS);
    if (!add_inputs(catalog)) {
        return false;
    }
    catalog->line = own->line;
    struct buffer sql = {0};
    put_statement(&sql, source, own->text);
    const PGresult *description = prepare(catalog, &sql, "this SQL does not prepare");
    if (description == NULL || !add_outputs(catalog, description)) {
        return false;
    }
    const int param_count = (int)config->param_count + 1;
    if (PQnparams(description) != param_count) {
        return catalog_refuse(catalog, "this SQL uses a $ parameter; read the params from `batch`");
    }
    if (returns_arrays(source)) {
        put_wrapped_statement(&sql, source, own->text);
        source->number_column = 0;
        if (prepare(catalog, &sql,
                    "SQL that returns an array runs inside a WITH, so it can hold "
                    "neither a `;` before a comment nor a WITH that writes") == NULL) {
            return false;
        }
    }
    return check_plan(catalog, param_count) &&
           (is_query || config->jobs.is_on || find_reach(catalog));
}
