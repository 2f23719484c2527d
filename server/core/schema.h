/* What a pipeline takes and gives. Its handler makes it, and replaces it whole if it changes. */
#pragma once

#include "proto/carpool_types.h"

/* Name, as `describe` spells it, and the type of its values in answers. */
#define FIELD_TYPES(X)                      \
    X(INTEGER, "integer", CARPOOL_INTEGER)  \
    X(BOOLEAN, "boolean", CARPOOL_BOOLEAN)  \
    X(DECIMAL, "decimal", CARPOOL_DECIMAL)  \
    X(TEXT, "text", CARPOOL_TEXT)           \
    X(UUID, "uuid", CARPOOL_TEXT)           \
    X(BYTES, "bytes", CARPOOL_BYTES)        \
    X(JSON, "json", CARPOOL_JSON)           \
    X(ARRAY, "array", CARPOOL_JSON)         \
    X(TIMESTAMP, "timestamp", CARPOOL_TEXT) \
    X(DATE, "date", CARPOOL_TEXT)           \
    X(OTHER, "other", CARPOOL_TEXT)

#define FIELD_ENUMERATOR(name, ...) FIELD_##name,

enum field_type {
    FIELD_TYPES(FIELD_ENUMERATOR)
};

enum schema_kind {
    SCHEMA_TABLE,
    SCHEMA_QUERY,
    SCHEMA_COMMAND,
    SCHEMA_PLUGIN,
};

enum {
    NO_FIELD = UINT16_MAX,
};

struct field {
    struct carpool_text name;
    enum field_type type;
    const char *column; /* its name in the table or the SQL */
    const char *sql_type;
    const char *example; /* an enum's first label; else empty or NULL */
    int64_t lowest;      /* an integer type's range */
    int64_t highest;
    const char *min; /* the user's rules as plain decimals, or NULL */
    const char *max;
    bool input;  /* a caller may send it */
    bool output; /* answers hold it */
    bool nullable;
    bool has_default;
};

struct schema {
    enum schema_kind kind;
    const char *source;         /* the table, or "" */
    const struct field *fields; /* the key's first, in its order */
    uint16_t field_count;
    uint16_t key_count;
    uint16_t version;  /* a field's number, or NO_FIELD */
    bool exact_key;    /* equal keys have equal cells; if not, only the handler can tell */
    bool repeats_keys; /* a write batch may have several waves */
    bool readable;
    bool writable;
    bool bare;
    bool many;
};

const char *field_type_name(enum field_type type);
enum carpool_type field_type_in_answers(enum field_type type);

/* The number of the first field of that name at or after `hint`, wrapping round; or NO_FIELD.
 * Callers tend to send fields in the same order, so a good hint finds each at once. */
uint16_t schema_find(const struct schema *schema, struct carpool_text name, uint16_t hint);

/* Whether keys made under one schema can be compared with keys made under the other. */
bool schema_keys_match(const struct schema *a, const struct schema *b);
