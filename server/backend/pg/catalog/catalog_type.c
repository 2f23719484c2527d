/* A type: what it is made of, and what the connection's settings make of its values. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/backend/pg/catalog/catalog.h"
#include "server/backend/pg/sql/oids.h"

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
    LONGEST_NAME_BYTES = 63,
};

/* Some encodings of several bytes, such as EUC_JP, store two Unicode characters alike. */
static const char type_query[] =
    "WITH RECURSIVE chain AS ("
    "  SELECT $1::oid AS oid, $2::int4 AS modifier, 0 AS depth"
    "  UNION ALL"
    "  SELECT t.typbasetype, t.typtypmod, depth + 1"
    "  FROM chain JOIN pg_type t USING (oid) WHERE t.typtype = 'd') "
    "SELECT oid, modifier, depth > 0 AS is_domain, t.typcategory AS category,"
    "  format_type($1, $2) AS declared, format_type(oid, -1) AS base,"
    "  format_type(oid, modifier) AS modified, t.typelem AS element,"
    "  t.typtype IN ('c', 'r', 'm') AS has_members,"
    "  EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid AND castsource >= 16384"
    "          AND casttarget = 'json'::regtype) AS has_json_form,"
    "  getdatabaseencoding() = 'UTF8' AS is_utf8,"
    "  pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1 AS is_single_byte,"
    "  (SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid"
    "   ORDER BY enumsortorder LIMIT 1) AS first_label "
    "FROM chain JOIN pg_type t USING (oid) ORDER BY depth DESC LIMIT 1";

/* The types of a composite's attributes, or of a range's bounds. */
static const char member_query[] =
    "SELECT atttypid AS type FROM pg_type JOIN pg_attribute ON attrelid = typrelid "
    "WHERE pg_type.oid = $1::oid AND attnum > 0 AND NOT attisdropped "
    "UNION SELECT rngsubtype FROM pg_range WHERE $1::oid IN (rngtypid, rngmultitypid)";

/* UTC has many names, but every real place had an offset in 1800. */
static const char utc_query[] =
    "SELECT bool_and(extract(timezone FROM moment) = 0) AS is_utc "
    "FROM unnest('{1800-01-01, 2020-01-01, 2020-07-01}'::timestamptz[]) AS moment";

/* Whether the order in force is named by the connection's options ($1), by PGDATESTYLE ($2), or by
 * a setting of the role or the database. The server's own says nothing: initdb takes it from the
 * locale. */
static const char date_order_query[] =
    "SELECT EXISTS ("
    "  SELECT FROM ("
    "    SELECT unnest(setconfig) FROM pg_db_role_setting"
    "    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))"
    "      AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))"
    "    UNION ALL VALUES ($1::text), ('datestyle=' || $2::text)) AS stated(setting)"
    "  WHERE setting ~* ($$datestyle=[a-z,\\\\ ]*\\m$$ ||"
    "    CASE right(current_setting('DateStyle'), 3) WHEN 'DMY' THEN '(dmy|euro|german)'"
    "      WHEN 'MDY' THEN '(mdy|us|noneuro)' ELSE 'ymd' END)) AS is_stated";

static void classify(struct sql_type *type, char category)
{
    const bool is_enum = category == 'E';
    type->is_string = category == 'S' || category == 'V';
    type->is_composite = category == 'C';
    type->is_bounded = is_enum;
    type->is_exact = is_enum;
    type->field_type = category == 'S' || is_enum ? FIELD_TEXT : FIELD_OTHER;
    if (type->base_oid == OID_INT2_VECTOR || type->base_oid == OID_OID_VECTOR) {
        type->json_loss = JSON_LOSES_ALWAYS;
    } else if (category == 'A') {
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
    if (type->modifier >= 0) {
        type->is_bounded |= type->base_oid == OID_NUMERIC ||
                            (type->is_string && type->modifier <= SHORT_STRING_MODIFIER);
    }
    if (type->field_type == FIELD_JSON) {
        type->json_loss = JSON_LOSES_NULLS_OR_BOUNDS;
    }
}

static struct field_size size_of(const struct sql_type *type, bool is_utf8)
{
    if (type->base_oid == OID_NAME || type->base_oid == OID_CHAR) {
        return (struct field_size){.cut_at_bytes =
                                       type->base_oid == OID_NAME ? LONGEST_NAME_BYTES : 1};
    }
    const bool is_text = type->base_oid == OID_TEXT || type->base_oid == OID_VARCHAR;
    if (is_text ? !is_utf8 : type->field_type != FIELD_DECIMAL) {
        return (struct field_size){0};
    }
    if (type->modifier < MODIFIER_OFFSET) {
        return (struct field_size){.is_known = true, .length = INT32_MAX};
    }
    const int32_t packed = type->modifier - MODIFIER_OFFSET;
    if (is_text) {
        return (struct field_size){.is_known = true, .length = packed};
    }
    /* A negative scale reads as more than any precision. */
    const int32_t precision = packed >> SCALE_BITS;
    const int32_t scale = packed & ((1 << SCALE_BITS) - 1);
    return (struct field_size){
        .is_known = scale <= precision, .length = precision - scale, .scale = scale};
}

static bool describe_time(struct catalog *catalog, struct sql_type *type)
{
    const char *variable = getenv("PGDATESTYLE"); // NOLINT(concurrency-mt-unsafe): never set
    const char *options = PQoptions(catalog->connection);
    const PGresult *order = catalog_query(catalog, date_order_query, options != NULL ? options : "",
                                          variable != NULL ? variable : "");
    const PGresult *zone = catalog_query(catalog, utc_query, NULL, NULL);
    if (order == NULL || zone == NULL) {
        return false;
    }
    type->needs_iso_dates = !catalog_flag(order, 0, "is_stated");
    type->is_local_time = type->base_oid == OID_TIMESTAMP && !catalog_flag(zone, 0, "is_utc");
    return true;
}

static void include_member(struct sql_type *type, const struct sql_type *member)
{
    type->needs_iso_dates |= member->needs_iso_dates;
    if (member->json_loss > type->json_loss) {
        type->json_loss = member->json_loss;
    }
}

// NOLINTBEGIN(misc-no-recursion): PostgreSQL lets no type contain itself
static bool describe_element(struct catalog *catalog, const PGresult *array, struct sql_type *type)
{
    struct sql_type *element = arena_take(&catalog->source->arena, sizeof *element);
    if (!catalog_describe_type(catalog, catalog_text(array, 0, "element"),
                               catalog_text(array, 0, "modifier"), element)) {
        return false;
    }
    type->element = element;
    type->json_loss =
        element->field_type == FIELD_JSON ? JSON_LOSES_DIMENSIONS : JSON_LOSES_NULLS_OR_BOUNDS;
    include_member(type, element);
    return true;
}

static bool describe_members(struct catalog *catalog, const char *oid, struct sql_type *type)
{
    const PGresult *members = catalog_query(catalog, member_query, oid, NULL);
    for (int row = 0; members != NULL && row < PQntuples(members); row++) {
        struct sql_type member = {0};
        if (!catalog_describe_type(catalog, catalog_text(members, row, "type"), "-1", &member)) {
            return false;
        }
        include_member(type, &member);
    }
    return members != NULL;
}

bool catalog_describe_type(struct catalog *catalog, const char *oid, const char *modifier,
                           struct sql_type *type)
{
    const PGresult *result = catalog_query(catalog, type_query, oid, modifier);
    if (result == NULL || PQntuples(result) != 1) {
        catalog_refuse(catalog, "a type has just been dropped; try again");
        return false;
    }
    struct source *source = catalog->source;
    *type = (struct sql_type){
        .base_oid = (Oid)strtoul(catalog_text(result, 0, "oid"), NULL, 10),
        .declared = source_keep(source, catalog_text(result, 0, "declared")),
        .base = source_keep(source, catalog_text(result, 0, "base")),
        .first_label = source_keep(source, catalog_text(result, 0, "first_label")),
        .modifier = (int32_t)strtol(catalog_text(result, 0, "modifier"), NULL, 10),
        .is_domain = catalog_flag(result, 0, "is_domain"),
    };
    classify(type, catalog_text(result, 0, "category")[0]);
    if (catalog_flag(result, 0, "has_json_form")) {
        type->json_loss = JSON_LOSES_ALWAYS;
    }
    const bool is_utf8 = catalog_flag(result, 0, "is_utf8");
    type->is_exact &=
        type->field_type != FIELD_TEXT || is_utf8 || catalog_flag(result, 0, "is_single_byte");
    type->size = size_of(type, is_utf8);
    type->rounded =
        source_keep(source, catalog_text(result, 0, type->is_string ? "base" : "modified"));
    if (type->field_type == FIELD_DATE || type->field_type == FIELD_TIMESTAMP) {
        return describe_time(catalog, type);
    }
    if (type->field_type == FIELD_ARRAY) {
        return describe_element(catalog, result, type);
    }
    return !catalog_flag(result, 0, "has_members") ||
           describe_members(catalog, catalog_text(result, 0, "oid"), type);
}
// NOLINTEND(misc-no-recursion)

/* A param's modifier is ignored, but for an interval's, which says what a bare number counts. */
bool catalog_describe_param(struct catalog *catalog, const char *oid, const char *name,
                            struct sql_type *type)
{
    const unsigned long number = strtoul(oid, NULL, 10);
    if (number != OID_INTERVAL && number != OID_INTERVAL_ARRAY) {
        return catalog_describe_type(catalog, oid, "-1", type);
    }
    struct arena *arena = &catalog->source->arena;
    const PGresult *typed =
        catalog_query(catalog, arena_printf(arena, "SELECT NULL::%s", name).data, NULL, NULL);
    return typed != NULL &&
           catalog_describe_type(catalog, oid, arena_printf(arena, "%d", PQfmod(typed, 0)).data,
                                 type);
}
