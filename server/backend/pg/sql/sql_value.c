#include "server/backend/pg/sql/sql_value.h"

#include "server/backend/pg/sql/oids.h"

/* The text `s` as a timestamp without time zone; `brackets` makes that an array. An offset is
 * converted to the connection's zone. A time without one is kept, even if the clocks skip it. */
#define LOCAL_TIME(s, brackets)                                                                    \
    "CASE WHEN " s "::timestamptz" brackets " = " s "::timestamp" brackets                         \
    "::timestamptz" brackets " THEN " s "::timestamp" brackets " ELSE " s "::timestamptz" brackets \
    "::timestamp" brackets " END"

/* The same for a key or a version, where two moments must not become one time. Of the two that the
 * clocks repeat, the first is refused: by a cast that fails, and so quotes the reason. */
#define DISTINCT_LOCAL_TIME                                                                       \
    "CASE WHEN s::timestamptz IN (s::timestamp::timestamptz, "                                    \
    "s::timestamptz::timestamp::timestamptz) "                                                    \
    "THEN " LOCAL_TIME("s", "") " ELSE (s || ' is in an hour that the clocks repeat, which only " \
                                "timestamptz can tell apart')::timestamp END"

/* JSON from `json`, with `respelling` in place of each of its strings, which that calls `s`. */
#define EACH_STRING(json, respelling)                                                           \
    "(SELECT string_agg(COALESCE(to_json(" respelling ")::text, piece[2]), '' ORDER BY place) " \
    "FROM regexp_matches(" json "::text, $$(\"(?:[^\"\\\\]|\\\\.)*\")|([^\"]+)$$, 'g') "        \
    "WITH ORDINALITY AS pieces(piece, place), "                                                 \
    "LATERAL (SELECT piece[1]::json #>> '{}') AS strings(s))::json"

/* Bytes are base64 inside an array too, where PostgreSQL's JSON has them in hex. */
#define FROM_BASE64(json) EACH_STRING(json, "decode(s, 'base64')")
#define TO_BASE64(json) EACH_STRING(json, "replace(encode(s::bytea, 'base64'), chr(10), '')")

/* Patterns for what to_json loses, as it shows in a literal. One that matches by chance does no
 * harm, since the literal is always right. */
#define BOUNDS_OR_JSON_NULL "\\]=|[(,{]([\\\\\"]+\\s*)?null(\\s*[\\\\\"]|[,)}])"
#define JSON_ARRAY_AS_ELEMENT "[{,][\\\\\"\\s]*\\["

/* A cast from text would give `6` as an `interval month` in seconds, and then cut it to nothing. */
static bool needs_modifier_to_parse(const struct sql_type *type)
{
    return type->base_oid == OID_INTERVAL && type->modifier >= 0;
}

static bool is_parsed_by_cast(const struct sql_type *type)
{
    return !type->is_local_time && !needs_modifier_to_parse(type);
}

/* For the other types: a query that gives the value of each text `s` in what follows it. */
static void put_parsing_query(struct buffer *sql, const struct sql_type *type)
{
    if (type->is_local_time) {
        buffer_printf(sql, "SELECT %s FROM ",
                      type->is_compared ? DISTINCT_LOCAL_TIME : LOCAL_TIME("s", ""));
    } else {
        buffer_printf(sql, "SELECT interval_in(s::cstring, 0, %d) FROM ", type->modifier);
    }
}

/* In UTC a timestamp goes by way of timestamptz, so that an offset is converted and not dropped. */
static bool goes_by_timestamptz(const struct sql_type *type)
{
    return type->base_oid == OID_TIMESTAMP && !type->is_local_time;
}

void sql_value_put_cells(struct buffer *sql, const struct sql_type *type, int parameter)
{
    if (type->field_type == FIELD_INTEGER) {
        buffer_printf(sql, "$%d::int8[]", parameter);
    } else if (type->field_type == FIELD_BOOLEAN || type->field_type == FIELD_BYTES) {
        buffer_printf(sql, "$%d::%s[]", parameter, type->base);
    } else if (type->field_type == FIELD_ARRAY) {
        buffer_printf(sql, "$%d::text[]::json[]", parameter);
    } else if (is_parsed_by_cast(type)) {
        buffer_printf(sql, "$%d::text[]%s::%s[]", parameter,
                      goes_by_timestamptz(type) ? "::timestamptz[]" : "", type->base);
    } else {
        buffer_append_string(sql, "ARRAY(");
        put_parsing_query(sql, type);
        buffer_printf(sql, "unnest($%d::text[]) AS s)", parameter);
    }
}

/* PostgreSQL parses a parameter before the statement starts. unnest likewise has the other types
 * parsed even if the statement has no use for them. */
void sql_value_put_cell(struct buffer *sql, const struct sql_type *type, int parameter)
{
    if (type->field_type == FIELD_INTEGER) {
        buffer_printf(sql, "$%d::int8", parameter);
    } else if (type->field_type == FIELD_ARRAY) {
        buffer_printf(sql, "$%d::json", parameter);
    } else if (is_parsed_by_cast(type)) {
        buffer_printf(sql, "$%d%s::%s", parameter, goes_by_timestamptz(type) ? "::timestamptz" : "",
                      type->base);
    } else {
        buffer_append_string(sql, "unnest(ARRAY(");
        put_parsing_query(sql, type);
        buffer_printf(sql, "(SELECT $%d::text) AS given(s)))", parameter);
    }
}

/* Where an element may itself look like a JSON array, nesting cannot also mean dimensions. */
static bool has_one_dimension_in_json(const struct sql_type *element)
{
    return element->field_type == FIELD_JSON || element->field_type == FIELD_ARRAY;
}

static void put_flat_reader(struct buffer *sql, const struct sql_type *type, uint16_t field)
{
    buffer_printf(sql, "COALESCE(CASE json_typeof(b.c%u) WHEN 'array' THEN ARRAY(SELECT ", field);
    if (type->element->field_type == FIELD_JSON) {
        buffer_printf(sql,
                      "CASE WHEN json_typeof(e) <> 'null' THEN e END "
                      "FROM json_array_elements(b.c%u) AS e",
                      field);
    } else {
        buffer_printf(sql,
                      "r.v FROM json_array_elements(b.c%u) AS e, "
                      "json_to_record(json_build_object('v', e)) AS r(v %s)",
                      field, type->element->declared);
    }
    buffer_printf(sql, ")::%s ELSE (b.c%u #>> '{}')::%s END) AS r%u(v)", type->base, field,
                  type->base, field);
}

/* The json b.c<field>, with its elements spelled as json_to_record takes them. */
static void put_respelled(struct buffer *sql, const struct sql_type *element, uint16_t field)
{
    if (element->field_type == FIELD_BYTES) {
        buffer_printf(sql,
                      "CASE json_typeof(b.c%1$u) WHEN 'string' THEN b.c%1$u "
                      "ELSE " FROM_BASE64("b.c%1$u") " END",
                      field);
    } else if (element->is_local_time) {
        buffer_printf(sql,
                      "CASE json_typeof(b.c%1$u) WHEN 'string' "
                      "THEN to_json(" LOCAL_TIME("(b.c%1$u #>> '{}')",
                                                 "[]") "::text) "
                                                       "ELSE " EACH_STRING(
                                                           "b.c%1$u", LOCAL_TIME("s", "")) " END",
                      field);
    } else if (element->is_composite) {
        /* json_to_record would drop an unknown attribute. A cast that fails names it. */
        buffer_printf(sql,
                      "COALESCE((SELECT to_json((name || ' is no attribute')::%2$s) "
                      "FROM jsonb_path_query(b.c%1$u::jsonb, "
                      "'$[*][*][*][*][*][*] ? (@.type() == \"object\").keyvalue().key') AS key, "
                      "LATERAL (SELECT key #>> '{}') AS names(name) WHERE name NOT IN ("
                      "SELECT attname FROM pg_attribute JOIN pg_type t ON attrelid = typrelid "
                      "WHERE t.oid = %3$u) LIMIT 1), b.c%1$u)",
                      field, element->base, element->base_oid);
    } else {
        buffer_printf(sql, "b.c%u", field);
    }
}

/* json_to_record reads nested JSON arrays, and takes a string for a literal. */
void sql_value_put_array_reader(struct buffer *sql, const struct sql_type *type, uint16_t field)
{
    const struct sql_type *element = type->element;
    if (has_one_dimension_in_json(element)) {
        put_flat_reader(sql, type, field);
        return;
    }
    const char *read_as = needs_modifier_to_parse(element) ? type->rounded : type->base;
    buffer_append_string(sql, "json_to_record(json_build_object('v', ");
    put_respelled(sql, element, field);
    buffer_printf(sql, ")) AS r%u(v %s)", field,
                  goes_by_timestamptz(element) ? "timestamptz[]" : read_as);
}

/* A literal starts with its bounds unless they are all 1, but takes longer to make. */
static void put_needs_literal(struct buffer *sql, const struct sql_type *element,
                              const char *column)
{
    buffer_printf(sql, "array_lower(t.%1$s, 1) <> 1 OR array_ndims(t.%1$s) > 1", column);
    if (!has_one_dimension_in_json(element)) {
        buffer_printf(sql, " AND starts_with(t.%s::text, '[')", column);
    }
    if (element->field_type == FIELD_JSON) {
        buffer_printf(sql,
                      " OR EXISTS (SELECT FROM unnest(t.%s::text[]) AS e "
                      "WHERE e = 'null' OR e <> btrim(e, E' \\t\\r\\n'))",
                      column);
    } else if (element->json_loss == JSON_LOSES_ALWAYS) {
        buffer_append_string(sql, " OR true");
    } else if (element->json_loss != JSON_LOSES_NOTHING) {
        buffer_printf(sql, " OR t.%s::text COLLATE \"C\" ~ $$%s%s$$", column, BOUNDS_OR_JSON_NULL,
                      element->json_loss == JSON_LOSES_DIMENSIONS ? "|" JSON_ARRAY_AS_ELEMENT : "");
    }
}

void sql_value_put_array_as_json(struct buffer *sql, const struct sql_type *type,
                                 const char *column)
{
    buffer_append_string(sql, "CASE WHEN ");
    put_needs_literal(sql, type->element, column);
    buffer_printf(sql, " THEN to_json(t.%s::text) ELSE ", column);
    if (type->element->field_type == FIELD_BYTES) {
        buffer_printf(sql, TO_BASE64("to_json(t.%s)"), column);
    } else {
        buffer_printf(sql, "to_json(t.%s%s)", column,
                      goes_by_timestamptz(type->element) ? "::timestamptz[]" : "");
    }
    buffer_append_string(sql, " END");
}
