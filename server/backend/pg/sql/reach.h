/* What a pipeline's writes can set off: triggers, rules, policies, functions and cascades, and
 * whatever those use in turn. It decides whether writes may share a statement. reach.sql finds it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is a table's oid, or for a partition that of its root. */
struct table_set {
    int32_t *ids;
    size_t count;
};

struct reach {
    const char *reason; /* why sharing a statement could show, in words; NULL if it cannot */

    bool runs_code;       /* a trigger, a rule or a function */
    bool writes_interact; /* one write may read or change what another does */
    bool keeps_state;     /* code may leave settings or temporary tables behind */
    bool defers;          /* there may be checks that wait for the commit */

    /* Of the table itself, with its partitions. */
    bool may_skip; /* a trigger or a rule can skip a write, or send it elsewhere */
    bool has_rules;
    bool has_also_rules;  /* which add actions to a statement */
    bool has_heirs;       /* tables that inherit from it, which its unique indexes do not cover */
    bool diverts_inserts; /* code may store a new row in one of those instead */

    /* For taking turns. */
    int32_t turn;             /* stands for this table or command */
    struct table_set writes;  /* in any way */
    struct table_set changes; /* those that it does not merely add to without looking */
    struct table_set uses;    /* the same, and those that it reads */
    bool keeps_snapshot;      /* the isolation level is above READ COMMITTED */

    /* Statements. */
    const char *defer_again; /* puts constraints back as a transaction starts with them, or NULL */
    const char *clear_settings; /* those of the application's own that the code names, or NULL */
    const char *fingerprint;    /* a number that changes whenever any of this may have */

    /* SQL arrays of oids. */
    const char *objects; /* all that is reached: the fingerprint's $1. Its $2 is a table's name */
    const char *written; /* the tables that a write changes with no code's help */
};
