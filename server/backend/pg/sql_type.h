/* What the catalog says about the type of a column or a param. */
#pragma once

#include <postgres_ext.h>

#include "server/core/field.h"

/* Every text here is SQL, spelled by PostgreSQL itself. */
struct sql_type {
    enum field_type field_type;
    Oid base_oid;
    const char *declared;    /* the column's own type: a domain, or with its modifier */
    const char *base;        /* below all domains, and with no modifier, so a cast never cuts */
    const char *rounded;     /* `base` with the modifier, if storing rounds to it; else `base` */
    const char *first_label; /* of an enum, and not SQL; else empty */
    bool is_domain;
    bool is_string;
    bool is_zoneless; /* a timestamp without time zone, or an array of them */
    bool is_bounded;  /* its values are always short */
    bool is_exact;    /* equal values have equal cells, given a deterministic collation */
    struct field_size size;
    int64_t lowest;
    int64_t highest;
};
