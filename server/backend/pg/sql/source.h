/* What the database said about one pipeline's table or SQL. Immutable once loaded: after an ALTER
 * TABLE a new one replaces it, and batches in flight keep the one they started with. */
#pragma once

#include "server/backend/pg/sql/reach.h"
#include "server/backend/pg/sql/sql_type.h"
#include "server/base/arena.h"
#include "server/core/schema/schema.h"

/* The database's side of a field. */
struct column {
    struct sql_type type;
    const char *name;
    const char *quoted;
    bool resets;     /* a replace that omits it sets it to its default */
    bool insertable; /* false for a key that is GENERATED ALWAYS */

    /* For a key's parts: how its index compares. */
    const char *equals;
    const char *collate; /* a COLLATE clause, or "" */
    bool is_hashable;
};

struct source {
    uint32_t references;
    struct arena arena; /* holds all that this points to */
    struct schema schema;
    struct field *fields;
    struct column *columns; /* one for each field */
    uint16_t *outputs;      /* the fields of an answer, in order */
    uint16_t output_count;
    bool outputs_bounded;

    /* The statement that every read runs, or every write of a command. */
    const char *statement;
    int number_column; /* where its result says whose row it is; -1 if it does not */

    /* Tables and commands only. */
    struct reach reach;
    const char *fingerprint; /* as it was when this was loaded */

    /* Tables only. */
    const char *table;   /* qualified and quoted */
    const char *touch;   /* a quoted column, or NULL */
    const char *created; /* a quoted column, or NULL */
    bool reads_by_key;   /* `statement` returns the key, where others return the item's number */
    bool can_arbitrate;  /* ON CONFLICT works on its key */
    bool may_lock;       /* locking a row takes the UPDATE privilege, which deleting it does not */
    bool row_security;
};

[[nodiscard]] struct source *source_new(void);
struct source *source_retain(struct source *source);
void source_release(struct source *source);

/* A copy that lives as long as the source. */
const char *source_keep(struct source *source, const char *text);

/* Makes room for this many fields. */
void source_reserve(struct source *source, size_t field_count);

/* Adds a field that callers can neither send nor see yet, and returns its number. */
uint16_t source_add_field(struct source *source, const char *name, const struct column *column);

void source_add_output(struct source *source, uint16_t field);
