#include "server/backend/pg/catalog.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/text.h"
#include "server/backend/pg/oids.h"
#include "server/backend/pg/session_settings.h"
#include "server/core/memory.h"

static const struct known_type {
    Oid oid;
    enum field_type field_type;
    bool is_bounded;
    bool is_exact;
    int64_t highest;
} known_types[] = {
    {OID_INT2, FIELD_INTEGER, true, true, INT16_MAX},
    {OID_INT4, FIELD_INTEGER, true, true, INT32_MAX},
    {OID_INT8, FIELD_INTEGER, true, true, INT64_MAX},
    {OID_BOOL, FIELD_BOOLEAN, true, true, 0},
    {OID_UUID, FIELD_UUID, true, true, 0},
    {OID_TEXT, FIELD_TEXT, false, true, 0},
    {OID_VARCHAR, FIELD_TEXT, false, true, 0},
    {OID_BYTEA, FIELD_BYTES, false, true, 0},
    {OID_NUMERIC, FIELD_DECIMAL, false, false, 0},
    {OID_FLOAT4, FIELD_DECIMAL, true, false, 0},
    {OID_FLOAT8, FIELD_DECIMAL, true, false, 0},
    {OID_JSON, FIELD_JSON, false, false, 0},
    {OID_JSONB, FIELD_JSON, false, false, 0},
    {OID_DATE, FIELD_DATE, true, false, 0},
    {OID_TIMESTAMP, FIELD_TIMESTAMP, true, false, 0},
    {OID_TIMESTAMPTZ, FIELD_TIMESTAMP, true, false, 0},
};

enum {
    /* About the longest varchar(n) that still counts as short. */
    SHORT_STRING_MODIFIER = 1024,
    /* A modifier is this much more than a varchar's length, or a numeric's precision and scale. */
    MODIFIER_OFFSET = 4,
    SCALE_BITS = 16,
};

static const char type_query[] =
    "WITH RECURSIVE chain AS ("
    "  SELECT $1::oid AS oid, $2::int4 AS modifier, 0 AS depth"
    "  UNION ALL"
    "  SELECT t.typbasetype, t.typtypmod, depth + 1"
    "  FROM chain JOIN pg_type t USING (oid) WHERE t.typtype = 'd') "
    "SELECT oid, modifier, depth > 0 AS is_domain, t.typcategory AS category,"
    "  format_type($1, $2) AS declared, format_type(oid, -1) AS base,"
    "  format_type(oid, modifier) AS modified,"
    "  (SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid"
    "   ORDER BY enumsortorder LIMIT 1) AS first_label "
    "FROM chain JOIN pg_type t USING (oid) ORDER BY depth DESC LIMIT 1";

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

static void classify(struct sql_type *type, char category, long modifier)
{
    const bool is_enum = category == 'E';
    type->is_string = category == 'S' || category == 'V';
    type->is_zoneless = type->base_oid == OID_TIMESTAMP || type->base_oid == OID_TIMESTAMP_ARRAY;
    type->is_bounded = is_enum;
    type->is_exact = is_enum;
    type->field_type = category == 'S' || is_enum ? FIELD_TEXT : FIELD_OTHER;
    if (category == 'A') {
        type->field_type = FIELD_ARRAY;
    }
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        const struct known_type *known = &known_types[i];
        if (known->oid == type->base_oid) {
            type->field_type = known->field_type;
            type->is_bounded = known->is_bounded;
            type->is_exact = known->is_exact;
            type->highest = known->highest;
            type->lowest = -known->highest - 1;
        }
    }
    if (modifier >= 0) {
        type->is_bounded |=
            type->base_oid == OID_NUMERIC || (type->is_string && modifier <= SHORT_STRING_MODIFIER);
    }
}

static bool is_utf8(const struct catalog *catalog)
{
    const char *encoding = PQparameterStatus(catalog->connection, "server_encoding");
    return encoding != NULL && strcmp(encoding, "UTF8") == 0;
}

static struct field_size size_of(const struct catalog *catalog, const struct sql_type *type,
                                 int32_t modifier)
{
    const bool is_text = type->base_oid == OID_TEXT || type->base_oid == OID_VARCHAR;
    if (is_text ? !is_utf8(catalog) : type->field_type != FIELD_DECIMAL) {
        return (struct field_size){0};
    }
    if (modifier < MODIFIER_OFFSET) {
        return (struct field_size){.is_known = true, .length = INT32_MAX};
    }
    modifier -= MODIFIER_OFFSET;
    if (is_text) {
        return (struct field_size){.is_known = true, .length = modifier};
    }
    /* A negative scale reads as more than any precision. */
    const int32_t precision = modifier >> SCALE_BITS;
    const int32_t scale = modifier & ((1 << SCALE_BITS) - 1);
    return (struct field_size){scale <= precision, precision - scale, scale};
}

bool catalog_describe_type(struct catalog *catalog, const char *oid, const char *modifier,
                           struct sql_type *type)
{
    const PGresult *result = catalog_query(catalog, type_query, oid, modifier);
    if (result == NULL || PQntuples(result) != 1) {
        return catalog_refuse(catalog, "a type has just been dropped; try again");
    }
    struct source *source = catalog->source;
    *type = (struct sql_type){
        .base_oid = (Oid)strtoul(catalog_text(result, 0, "oid"), NULL, 10),
        .declared = source_keep(source, catalog_text(result, 0, "declared")),
        .base = source_keep(source, catalog_text(result, 0, "base")),
        .first_label = source_keep(source, catalog_text(result, 0, "first_label")),
        .is_domain = catalog_flag(result, 0, "is_domain"),
    };
    const int32_t base_modifier = (int32_t)strtol(catalog_text(result, 0, "modifier"), NULL, 10);
    classify(type, catalog_text(result, 0, "category")[0], base_modifier);
    type->size = size_of(catalog, type, base_modifier);
    type->rounded =
        source_keep(source, catalog_text(result, 0, type->is_string ? "base" : "modified"));
    return true;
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
                            struct catalog_error *error)
{
    *error = (struct catalog_error){0};
    struct catalog catalog = {
        .connection = connection,
        .config = config,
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
