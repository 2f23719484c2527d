/* The text of every statement. Only names that PostgreSQL has quoted go into it; values travel as
 * parameters.
 *
 * A statement sees its items as the relation `b`, made from one array for each column: $1 holds
 * the items' numbers, `b.n`, and the rest their cells, `b.c<field>`, then `b.expected`. The table
 * is `t`. Statements that return rows put `b.n` first, unless they say otherwise. For a single item
 * the parameters are bare values, and a write is the plain statement that its caller might send.
 */
#pragma once

#include "server/backend/pg/sql/source.h"
#include "server/core/call/item.h"

/* An upsert that returns nothing has lost to the stored version, or a trigger has skipped it. Only
 * the first sets this for the rest of the transaction. */
#define SQL_STALE_SETTING "'carpool.stale'"
#define SQL_WAS_STALE "SELECT WHERE current_setting(" SQL_STALE_SETTING ", true) = 'on'"

/* An update or a delete that changes nothing was hidden by a policy, or skipped by a trigger or a
 * rule. Where both can happen, a single item's statement sets this once its row has passed the
 * policies. An ALSO rule would set it regardless. */
#define SQL_REACHED_SETTING "'carpool.reached'"
#define SQL_WAS_REACHED                      \
    "SELECT set_config(" SQL_REACHED_SETTING \
    ", '', true) WHERE current_setting(" SQL_REACHED_SETTING ", true) <> ''"

static inline bool sql_tells_if_reached(const struct source *source)
{
    return source->row_security && source->reach.may_skip && !source->reach.has_also_rules;
}

/* Which columns `b` has. */
struct shape {
    const struct cell *cells; /* any one item's; NULL if each cell's place is its field's number */
    uint16_t first;           /* of the cells that are sent */
    uint16_t count;
    bool has_expected;
    bool is_single; /* one item, whose values travel by themselves and not in arrays */
};

static inline uint16_t shape_field(struct shape shape, uint16_t position)
{
    return shape.cells != NULL ? shape.cells[shape.first + position].field : position;
}

static inline struct shape shape_of_key(const struct source *source)
{
    return (struct shape){.count = source->schema.key_count};
}

static inline struct shape shape_of_item(const struct item *item)
{
    return (struct shape){item->cells, 0, item->cell_count, item->expected != NULL, false};
}

/* sql.c: parts, and the statements that every kind of source has. */

/* The type of the array that carries a column's cells, cast to the column's own. */
void sql_put_array(struct buffer *sql, const struct column *column, int parameter);
void sql_put_batch(struct buffer *sql, const struct source *source, struct shape shape);

/* Each output of `t`, after a comma. */
void sql_put_outputs(struct buffer *sql, const struct source *source);

/* The type that own SQL sees a param as. */
const char *sql_param_type(const struct column *column);

/* What own SQL sees as `batch`. Its shape is every param. */
void sql_put_params_as_table(struct buffer *sql, const struct source *source);

/* Returns a hash of each key, the same for keys that the database holds equal. */
void sql_put_identify(struct buffer *sql, const struct source *source);

/* Fails if the one cell of its shape could not be stored in its column. */
void sql_put_trial(struct buffer *sql, const struct source *source, struct shape shape);

/* sql_table.c: statements on a table. Those given an item are for all items like it. */

/* Its shape is the key. With `reads_by_key` it takes no numbers, and returns the key first. */
void sql_put_read(struct buffer *sql, const struct source *source);

/* Updates or deletes the rows that exist and whose version allows it, and returns those. A single
 * item's statement returns its row, with 0 for a number, only if the item asks for it. */
void sql_put_change(struct buffer *sql, const struct source *source, const struct item *item,
                    struct shape shape);

/* Locks the rows that exist, and returns the status that each one's version calls for, and that
 * version. */
void sql_put_probe(struct buffer *sql, const struct source *source, const struct item *item,
                   struct shape shape);

struct insert_terms {
    /* Leaves out the items whose rows it can see. Not for a table with rules: their actions run
     * after the insert and under its condition, which by then leaves out every item. */
    bool if_absent;
    bool or_update; /* an upsert; SQL_WAS_STALE then returns a row if the stored version won */
};

/* Returns the row, with 0 for a number, if the item asks for it. */
void sql_put_insert(struct buffer *sql, const struct source *source, const struct item *item,
                    struct shape shape, struct insert_terms terms);

/* Returns the keys whose rows another transaction has locked. */
void sql_put_find_locked(struct buffer *sql, const struct source *source);
