/* One key to read or one row to write. It lives in its call's memory. */
#pragma once

#include "proto/base/text.h"
#include "server/core/call/call.h"

enum [[gnu::packed]] cell_form{
    CELL_NULL,
    CELL_INTEGER, /* also a boolean */
    CELL_BYTES,
};

/* A value that has been checked and converted for its field. */
struct cell {
    uint16_t field;
    enum cell_form form;
    uint32_t size;
    union {
        int64_t integer;
        const char *bytes;
    };
};

enum [[gnu::packed]] item_state{
    ITEM_NEW,      /* not admitted yet */
    ITEM_BEHIND,   /* an earlier write holds its key */
    ITEM_QUEUED,   /* in a partition */
    ITEM_BOARDING, /* in a batch that has not left yet, or waits to run again */
    ITEM_ASIDE,    /* its row is locked */
    ITEM_IN_FLIGHT, ITEM_ANSWERED,
};

struct item {
    /* What a handler reads. */
    const struct cell *cells;    /* the fields given, by rising number, so the key's come first */
    const struct cell *expected; /* the version that must be the stored one, or NULL */
    uint16_t cell_count;
    uint16_t key_count; /* how many of the cells are the key; 0 unless all of it is there */
    enum carpool_op op;
    bool return_row;
    bool has_sequence; /* and so its call has a producer */
    int64_t sequence;

    enum item_state state;
    bool holds_key;
    uint32_t generation; /* of the schema that made the cells */
    uint32_t position;   /* of its entry, while in flight */
    uint32_t source_size;
    const char *source; /* as it stands in the request */
    struct call *call;
    struct list link;     /* in what its state says */
    struct list same_key; /* a ring with no head: a holder and those behind it, or equal reads */
    struct partition *partition;
    uint64_t key_hash;
    uint64_t lease; /* of a read that missed a shared cache */

    enum carpool_status status;
    const struct carpool_outcome *details; /* or NULL, if the status says it all */
    struct carpool_rows rows;
};

static inline struct item *item_of(struct list *link)
{
    return CONTAINER_OF(link, struct item, link);
}

static inline struct carpool_text cell_text(const struct cell *cell)
{
    return (struct carpool_text){cell->bytes, cell->size};
}

static inline bool cell_equal(const struct cell *a, const struct cell *b)
{
    if (a->form != b->form) {
        return false;
    }
    if (a->form == CELL_INTEGER) {
        return a->integer == b->integer;
    }
    return text_equal(cell_text(a), cell_text(b));
}

/* Whether the op adds a row that is absent, and whether it resets the fields not given. */
bool op_inserts(enum carpool_op op);
bool op_resets(enum carpool_op op);

/* NULL if the field was not given. */
const struct cell *item_cell(const struct item *item, uint16_t field);

/* Orders items by which fields they give. 0: the same ones. */
int item_compare_fields(const struct item *a, const struct item *b);

/* Copies `outcome` into the call's memory, to be answered with. */
void item_set_outcome(struct item *item, const struct carpool_outcome *outcome);
