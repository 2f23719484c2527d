#include "server/backend/pg/catalog/catalog.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/backend/pg/connection/session_settings.h"
#include "server/base/memory.h"

bool catalog_refuse(struct catalog *catalog, const char *format, ...)
{
    if (catalog->error->message == NULL) {
        va_list arguments;
        va_start(arguments, format);
        memory_require(vasprintf(&catalog->error->message, format, arguments) >= 0);
        va_end(arguments);
        catalog->error->line = catalog->line != 0 ? catalog->line : catalog->config->line;
    }
    return false;
}

static bool succeeded(const PGresult *result)
{
    return PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK;
}

static const PGresult *keep(struct catalog *catalog, PGresult *result)
{
    buffer_append(&catalog->results, &result, sizeof(PGresult *));
    memory_require(!catalog->results.failed);
    return succeeded(result) ? result : NULL;
}

const PGresult *catalog_check(struct catalog *catalog, PGresult *result, const char *what)
{
    if (keep(catalog, result) != NULL) {
        return result;
    }
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    catalog_refuse(catalog, "%s: %s%s%s", what,
                   message != NULL ? message : "the connection to the database was lost",
                   hint != NULL ? ". " : "", hint != NULL ? hint : "");
    return NULL;
}

static PGresult *ask(struct catalog *catalog, const char *sql, const char *first,
                     const char *second)
{
    const char *const values[] = {first, second};
    const int count = (first != NULL) + (second != NULL);
    return PQexecParams(catalog->connection, sql, count, NULL, values, NULL, NULL, 0);
}

const PGresult *catalog_try(struct catalog *catalog, const char *sql, const char *first,
                            const char *second)
{
    PGresult *result = ask(catalog, sql, first, second);
    /* A name or a type that does not parse, which the caller explains better. */
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (sqlstate != NULL && strncmp(sqlstate, "426", strlen("426")) == 0) {
        return keep(catalog, result);
    }
    return catalog_check(catalog, result, "cannot read the catalog");
}

const PGresult *catalog_query(struct catalog *catalog, const char *sql, const char *first,
                              const char *second)
{
    return catalog_check(catalog, ask(catalog, sql, first, second), "cannot read the catalog");
}

const char *catalog_text(const PGresult *result, int row, const char *name)
{
    return PQgetvalue(result, row, PQfnumber(result, name));
}

bool catalog_flag(const PGresult *result, int row, const char *name)
{
    return catalog_text(result, row, name)[0] == 't';
}

int catalog_find_row(const PGresult *result, int first, int count, const char *name)
{
    for (int row = first; row < first + count; row++) {
        if (strcmp(catalog_text(result, row, "name"), name) == 0) {
            return row;
        }
    }
    return -1;
}

static bool run(struct catalog *catalog, const char *sql)
{
    PGresult *result = PQexec(catalog->connection, sql);
    const bool ran = succeeded(result);
    PQclear(result);
    return ran;
}

static bool can_hash(struct catalog *catalog, const struct sql_type *type)
{
    char *sql =
        memory_printf("SAVEPOINT trial; SELECT hash_record_extended(ROW(NULL::%s), 0)", type->base);
    const bool can = run(catalog, sql);
    run(catalog, "ROLLBACK TO trial");
    free(sql);
    return can;
}

void catalog_study_key(struct catalog *catalog)
{
    struct source *source = catalog->source;
    for (uint16_t i = 0; i < source->schema.key_count; i++) {
        source->columns[i].type.is_compared = source->schema.kind != SCHEMA_QUERY;
        source->schema.exact_key &= source->columns[i].type.is_exact;
    }
    for (uint16_t i = 0; i < source->schema.key_count && !source->schema.exact_key; i++) {
        source->columns[i].is_hashable = can_hash(catalog, &source->columns[i].type);
    }
}

static bool load(struct catalog *catalog)
{
    /* One transaction shows one state of the catalog, and keeps us on one backend behind a
     * pooler. */
    PGresult *begun = PQexec(catalog->connection,
                             "BEGIN ISOLATION LEVEL REPEATABLE READ;"
                             "SELECT " SESSION_SETTINGS("true") ";"
                                                                "SET LOCAL enable_seqscan = on");
    if (catalog_check(catalog, begun, "cannot read the catalog") == NULL) {
        return false;
    }
    return catalog->config->table.text != NULL ? catalog_load_table(catalog)
                                               : catalog_load_own_sql(catalog);
}

struct source *catalog_load(PGconn *connection, const struct pipeline_config *config,
                            bool has_pooler, struct catalog_error *error)
{
    *error = (struct catalog_error){0};
    struct catalog catalog = {
        .connection = connection,
        .config = config,
        .has_pooler = has_pooler,
        .source = source_new(),
        .error = error,
    };
    const bool loaded = load(&catalog);
    run(&catalog, "ROLLBACK");
    PGresult **results = (PGresult **)catalog.results.data;
    for (size_t i = 0; i < catalog.results.size / sizeof(PGresult *); i++) {
        PQclear(results[i]);
    }
    buffer_free(&catalog.results);
    if (!loaded) {
        source_release(catalog.source);
        return NULL;
    }
    return catalog.source;
}
