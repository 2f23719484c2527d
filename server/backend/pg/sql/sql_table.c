#include "server/backend/pg/sql/sql.h"

/* Compares as the key's index does, whatever the search path or the column's own collation. */
static void put_key_part(struct buffer *sql, const char *alias, const struct column *column)
{
    buffer_printf(sql, "%s.%s", alias, column->quoted);
    if (column->type.is_domain) {
        buffer_printf(sql, "::%s", column->type.base);
    }
    buffer_printf(sql, "%s %s ", column->collate, column->equals);
}

static void put_key_match(struct buffer *sql, const char *alias, const struct source *source)
{
    for (uint16_t i = 0; i < source->schema.key_count; i++) {
        buffer_append_string(sql, i > 0 ? " AND " : "");
        put_key_part(sql, alias, &source->columns[i]);
        buffer_printf(sql, "b.c%u", i);
    }
}

/* A write that may insert goes by the key's index, as ON CONFLICT does, and so leaves the tables
 * that inherit alone, unless those are where its new rows go. `item` is NULL for a read. */
static void put_table(struct buffer *sql, const struct source *source, const struct item *item)
{
    const bool is_only = source->reach.has_heirs && !source->reach.diverts_inserts &&
                         item != NULL && op_inserts(item->op);
    buffer_printf(sql, "%s%s", is_only ? "ONLY " : "", source->table);
}

/* Keeps the items of `b` for which no row is found. `locking` is a locking clause, or "". */
static void put_where_no_row(struct buffer *sql, const struct source *source,
                             const struct item *item, const char *locking)
{
    buffer_append_string(sql, " WHERE NOT EXISTS (SELECT FROM ");
    put_table(sql, source, item);
    buffer_append_string(sql, " AS l WHERE ");
    put_key_match(sql, "l", source);
    buffer_printf(sql, "%s)", locking);
}

static void put_join(struct buffer *sql, const struct source *source, const struct item *item,
                     struct shape shape)
{
    buffer_append_string(sql, " FROM ");
    sql_put_batch(sql, source, shape);
    buffer_append_string(sql, " JOIN ");
    put_table(sql, source, item);
    buffer_append_string(sql, " AS t ON ");
    put_key_match(sql, "t", source);
}

static void put_read_by_key(struct buffer *sql, const struct source *source)
{
    const struct column *key = &source->columns[0];
    buffer_printf(sql, "SELECT t.%s", key->quoted);
    sql_put_outputs(sql, source);
    buffer_printf(sql, " FROM %s AS t WHERE ", source->table);
    put_key_part(sql, "t", key);
    buffer_append_string(sql, "ANY (");
    sql_put_array(sql, key, 1);
    buffer_append_string(sql, ")");
}

void sql_put_read(struct buffer *sql, const struct source *source)
{
    if (source->reads_by_key) {
        put_read_by_key(sql, source);
    } else {
        buffer_append_string(sql, "SELECT b.n");
        sql_put_outputs(sql, source);
        put_join(sql, source, NULL, shape_of_key(source));
    }
    /* Of several rows with one key the first is the answer, and the table's own must win. */
    if (source->reach.has_heirs) {
        buffer_append_string(
            sql,
            " ORDER BY EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.tableoid), t.tableoid");
    }
}

/* The value that the item gives a field: from `b`, or from the row that ON CONFLICT turned away. */
static void put_given(struct buffer *sql, const struct source *source, uint16_t field,
                      bool excluded)
{
    if (excluded) {
        buffer_printf(sql, "excluded.%s", source->columns[field].quoted);
    } else {
        buffer_printf(sql, "b.c%u", field);
    }
}

static void put_is_newer(struct buffer *sql, const struct source *source, const struct item *item,
                         bool excluded)
{
    const uint16_t version = source->schema.version;
    if (version == NO_FIELD || item_cell(item, version) == NULL) {
        buffer_append_string(sql, "true");
        return;
    }
    const struct column *column = &source->columns[version];
    buffer_printf(sql, "COALESCE(t.%s < ", column->quoted);
    put_given(sql, source, version, excluded);
    if (column->type.field_type != FIELD_INTEGER) {
        buffer_printf(sql, "::%s", column->type.rounded);
    }
    buffer_append_string(sql, ", true)");
}

static void put_is_expected(struct buffer *sql, const struct source *source,
                            const struct item *item)
{
    if (item->expected == NULL) {
        buffer_append_string(sql, "true");
        return;
    }
    buffer_printf(sql, "(t.%s IS NOT DISTINCT FROM b.expected)",
                  source->columns[source->schema.version].quoted);
}

static void put_assignments(struct buffer *sql, const struct source *source,
                            const struct item *item, bool excluded)
{
    const char *separator = "";
    const struct cell *cell = item->cells + item->key_count;
    const struct cell *end = item->cells + item->cell_count;
    for (uint16_t field = source->schema.key_count; field < source->schema.field_count; field++) {
        const bool is_given = cell < end && cell->field == field;
        if (!is_given && !(op_resets(item->op) && source->columns[field].resets)) {
            continue;
        }
        buffer_printf(sql, "%s%s = ", separator, source->columns[field].quoted);
        if (is_given) {
            put_given(sql, source, cell++->field, excluded);
        } else {
            buffer_append_string(sql, "DEFAULT");
        }
        separator = ", ";
    }
    if (source->touch != NULL) {
        buffer_printf(sql, "%s%s = now()", separator, source->touch);
    }
}

static bool has_assignments(const struct source *source, const struct item *item)
{
    bool has = item->cell_count > item->key_count || source->touch != NULL;
    for (uint16_t field = 0; field < source->schema.field_count && !has; field++) {
        has = op_resets(item->op) && source->columns[field].resets;
    }
    return has;
}

static void put_returned(struct buffer *sql, const char *first, const struct source *source,
                         const struct item *item)
{
    buffer_append_string(sql, first);
    if (item->return_row) {
        sql_put_outputs(sql, source);
    }
}

void sql_put_change(struct buffer *sql, const struct source *source, const struct item *item,
                    struct shape shape)
{
    if (item->op == CARPOOL_DELETE) {
        buffer_printf(sql, "DELETE FROM %s AS t USING ", source->table);
    } else if (has_assignments(source, item)) {
        buffer_append_string(sql, "UPDATE ");
        put_table(sql, source, item);
        buffer_append_string(sql, " AS t SET ");
        put_assignments(sql, source, item, false);
        buffer_append_string(sql, " FROM ");
    } else {
        put_returned(sql, "SELECT b.n", source, item);
        put_join(sql, source, item, shape);
        return;
    }
    sql_put_batch(sql, source, shape);
    buffer_append_string(sql, " WHERE ");
    put_key_match(sql, "t", source);
    buffer_append_string(sql, " AND ");
    put_is_expected(sql, source, item);
    buffer_append_string(sql, " AND ");
    put_is_newer(sql, source, item, false);
    /* A condition that could give a column's value away is tested after the policies. */
    if (shape.is_single && sql_tells_if_reached(source)) {
        buffer_printf(sql,
                      " AND set_config(" SQL_REACHED_SETTING ", concat('at ', t.%s), true) <> ''",
                      source->columns[0].quoted);
    }
    if (!shape.is_single || item->return_row) {
        put_returned(sql, shape.is_single ? " RETURNING 0" : " RETURNING b.n", source, item);
    }
}

/* A lock goes by the privilege and the policies for UPDATE, which a delete may lack. */
static bool probe_locks(const struct source *source, const struct item *item)
{
    if (item->op == CARPOOL_DELETE) {
        return source->may_lock && !source->row_security;
    }
    return source->may_lock && item->op != CARPOOL_INSERT && has_assignments(source, item);
}

void sql_put_probe(struct buffer *sql, const struct source *source, const struct item *item,
                   struct shape shape)
{
    if (item->op == CARPOOL_INSERT) {
        buffer_printf(sql, "SELECT b.n, %d", CARPOOL_ALREADY_EXISTS);
    } else {
        buffer_append_string(sql, "SELECT b.n, CASE WHEN NOT ");
        put_is_expected(sql, source, item);
        buffer_printf(sql, " THEN %d WHEN NOT ", CARPOOL_CONFLICT);
        put_is_newer(sql, source, item, false);
        buffer_printf(sql, " THEN %d ELSE %d END", CARPOOL_STALE, CARPOOL_OK);
    }
    if (source->schema.version != NO_FIELD) {
        buffer_printf(sql, ", t.%s", source->columns[source->schema.version].quoted);
    }
    put_join(sql, source, item, shape);
    if (probe_locks(source, item)) {
        buffer_append_string(sql, " FOR NO KEY UPDATE OF t");
    }
}

static void put_on_conflict(struct buffer *sql, const struct source *source,
                            const struct item *item)
{
    for (uint16_t i = 0; i < source->schema.key_count; i++) {
        buffer_printf(sql, "%s%s", i == 0 ? " ON CONFLICT (" : ", ", source->columns[i].quoted);
    }
    if (!has_assignments(source, item)) {
        buffer_append_string(sql, ") DO NOTHING");
        return;
    }
    buffer_append_string(sql, ") DO UPDATE SET ");
    put_assignments(sql, source, item, true);
    buffer_append_string(sql, " WHERE CASE WHEN ");
    put_is_newer(sql, source, item, true);
    buffer_append_string(sql, " THEN true ELSE set_config(" SQL_STALE_SETTING
                              ", 'on', true) IS NULL END");
}

void sql_put_insert(struct buffer *sql, const struct source *source, const struct item *item,
                    struct shape shape, struct insert_terms terms)
{
    struct buffer names = {0};
    struct buffer values = {0};
    for (uint16_t i = 0; i < item->cell_count; i++) {
        buffer_printf(&names, ", %s", source->columns[item->cells[i].field].quoted);
        buffer_printf(&values, ", b.c%u", item->cells[i].field);
    }
    const char *const stamps[] = {source->touch, source->created};
    for (size_t i = 0; i < COUNT_OF(stamps); i++) {
        if (stamps[i] != NULL) {
            buffer_printf(&names, ", %s", stamps[i]);
            buffer_append_string(&values, ", now()");
        }
    }
    buffer_printf(sql, "INSERT INTO %s AS t", source->table);
    if (names.size > 0) {
        /* Past the first comma. */
        buffer_printf(sql, " (%s) SELECT%s", buffer_string(&names) + 2, buffer_string(&values) + 1);
    } else {
        buffer_append_string(sql, " SELECT");
    }
    buffer_append_string(sql, " FROM ");
    sql_put_batch(sql, source, shape);
    if (terms.if_absent) {
        put_where_no_row(sql, source, item, "");
    }
    if (terms.or_update) {
        put_on_conflict(sql, source, item);
    }
    if (item->return_row) {
        put_returned(sql, " RETURNING 0", source, item);
    }
    buffer_free(&names);
    buffer_free(&values);
}

/* SKIP LOCKED alone cannot tell a locked row from an absent one; the join can. */
void sql_put_find_locked(struct buffer *sql, const struct source *source)
{
    buffer_append_string(sql, "SELECT b.n");
    put_join(sql, source, NULL, shape_of_key(source));
    put_where_no_row(sql, source, NULL, " FOR NO KEY UPDATE SKIP LOCKED");
}
