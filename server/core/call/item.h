/* One key to read or one row to write, and its answer. It lives in its call's memory. */
#pragma once

#include "server/core/call/call.h"
#include "server/core/schema/cell.h"

struct unit;

struct item {
    /* Core's own. */
    struct unit *unit;   /* from when it needs a batch until its answer; else NULL */
    uint64_t lease;      /* of a read that missed a shared cache */
    uint32_t generation; /* of the schema that made the cells */
    bool is_admitted;
    bool is_answered;

    /* The request, once it has been checked against a schema. */
    bool return_row;
    bool has_sequence; /* and so its call has a producer */
    enum carpool_op op;
    uint16_t cell_count;
    uint16_t key_count;       /* how many of the cells are the key; 0 unless all of it is there */
    const struct cell *cells; /* the fields given, by rising number, so the key's come first */
    const struct cell *expected; /* the version that must be the stored one, or NULL */
    int64_t sequence;
    uint64_t key_hash;

    /* The request as it was sent. */
    struct call *call;
    const char *source;
    uint32_t source_size;

    /* The answer. */
    enum carpool_status status;
    const struct carpool_outcome *details; /* or NULL, if the status says it all */
    struct carpool_rows rows;
};

/* Whether the op adds a row that is absent, and whether it resets the fields not given. */
bool op_inserts(enum carpool_op op);
bool op_resets(enum carpool_op op);

/* NULL if the field was not given. */
const struct cell *item_cell(const struct item *item, uint16_t field);

/* Orders items by which fields they give. 0: the same ones. */
int item_compare_fields(const struct item *a, const struct item *b);

/* Copies `outcome` into the call's memory, to be answered with. */
void item_set_outcome(struct item *item, const struct carpool_outcome *outcome);
