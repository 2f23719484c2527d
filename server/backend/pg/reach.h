/* What a pipeline's writes can set off: triggers, rules, policies, functions and cascades, and
 * whatever those use in turn. It decides whether writes may share a statement. reach.sql finds it.
 */
#pragma once

#include <stdbool.h>

struct reach {
    const char *reason; /* why sharing a statement could show, in words; NULL if it cannot */

    bool runs_code;       /* a trigger, a rule or a function */
    bool writes_interact; /* one write may read or change what another does */
    bool keeps_state;     /* code may leave settings or temporary tables behind */
    bool defers;          /* there may be checks that wait for the commit */

    /* Of the table itself, with its partitions. */
    bool may_skip; /* a trigger or a rule can skip a write, or send it elsewhere */
    bool has_rules;
    bool has_heirs; /* tables that inherit from it, which its unique indexes do not cover */

    /* Statements. */
    const char *defer_again; /* puts constraints back as a transaction starts with them, or NULL */
    const char *take_turn;   /* waits for other batches that could meet this one's writes */
    /* The same with locks that outlast the transaction. NULL under READ COMMITTED. */
    const char *take_turn_early;
    const char *fingerprint; /* a number that changes whenever any of this may have */

    /* SQL arrays of oids. */
    const char *objects; /* all that is reached: the fingerprint's $1. Its $2 is a table's name */
    const char *written; /* the tables that a write changes with no code's help */
};

struct catalog;
struct schema;

/* Fills the source's `reach`, and settles from it and the config how its batches run. `tables` is
 * an SQL array of the oids that the statement writes, and `key` one of the columns it never
 * changes. */
[[nodiscard]] bool reach_load(struct catalog *catalog, const char *tables, const char *key);

/* Says why a pipeline's writes run stepwise, if they do. */
void reach_log(const struct schema *schema, const char *pipeline);
