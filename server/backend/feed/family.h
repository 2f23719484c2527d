/* SQL for a table and its relatives by partitioning or inheritance. */
#pragma once

/* From a table's name or, since a view may read a schema that our role cannot name, its oid. */
#define TABLE_OID_SQL(text) \
    "(CASE WHEN " text " ~ '^[0-9]+$' THEN " text "::oid ELSE to_regclass(" text ")::oid END)"

/* The tables whose rows `root` shows (`below`), and those that show its rows (`above`). */
#define FAMILY_SQL(root)                                                              \
    "WITH RECURSIVE"                                                                  \
    " below(oid) AS (SELECT " root "::oid"                                            \
    "   UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid)," \
    " above(oid) AS (SELECT " root "::oid"                                            \
    "   UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = above.oid)," \
    " family(oid) AS (TABLE below UNION TABLE above) "
