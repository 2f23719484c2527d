/* What the catalog says about the type of a column or a param. */
#pragma once

#include <postgres_ext.h>

#include "server/core/schema/field.h"

/* What to_json can lose of a value. Each includes those before it. */
enum json_loss {
    JSON_LOSES_NOTHING,
    JSON_LOSES_NULLS_OR_BOUNDS, /* it holds json or an array */
    JSON_LOSES_DIMENSIONS,      /* it holds an array of json */
    /* It holds an int2vector or an oidvector, which only look like arrays, or a type such as hstore
     * that has a JSON form of its own. */
    JSON_LOSES_ALWAYS,
};

/* Every text here is SQL, spelled by PostgreSQL itself. */
struct sql_type {
    enum field_type field_type;
    Oid base_oid;
    const char *declared;    /* the column's own type: a domain, or with its modifier */
    const char *base;        /* below all domains, and with no modifier, so a cast never cuts */
    const char *rounded;     /* `base` with the modifier, if storing rounds to it; else `base` */
    const char *first_label; /* of an enum, and not SQL; else empty */
    const struct sql_type *element; /* of an array; else NULL */
    int32_t modifier;               /* of `base`, or -1 */
    enum json_loss json_loss;
    bool is_domain;
    bool is_string;
    bool is_composite;
    bool is_compared;     /* it is part of a key, or a version */
    bool is_bounded;      /* its values are always short */
    bool is_exact;        /* equal values have equal cells, given a deterministic collation */
    bool is_local_time;   /* as in `struct field` */
    bool needs_iso_dates; /* as in `struct field` */
    struct field_size size;
    int64_t lowest;
    int64_t highest;
};
