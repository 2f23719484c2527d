/* One named value of a pipeline's rows. */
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

/* What a text or decimal type has room for. */
struct field_size {
    bool is_known;         /* and so the next two are certain */
    int32_t length;        /* characters, or digits before the point */
    int32_t scale;         /* digits after the point that are kept */
    uint32_t cut_at_bytes; /* if PostgreSQL would cut a longer text without a word; else 0 */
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
    struct field_size size;
    bool is_domain;
    bool has_integer_elements;
    bool is_local_time;   /* a timestamp without time zone, on a connection that is not in UTC */
    bool needs_iso_dates; /* it holds dates, and nobody has stated the order of day and month */
    bool input;           /* a caller may send it */
    bool output;          /* answers hold it */
    bool nullable;
    bool has_default;
    bool is_unconstrained; /* whether it can be stored depends on its own type alone */
};

const char *field_type_name(enum field_type type);
enum carpool_type field_type_in_answers(enum field_type type);
