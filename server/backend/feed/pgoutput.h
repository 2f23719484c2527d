/* Reads what a logical replication connection sends: keepalives, and version 1 of pgoutput with
 * values as text. Pure, and safe on any bytes. Results borrow from the frame. */
#pragma once

#include "proto/carpool_types.h"

enum pgoutput_kind {
    PGOUTPUT_IGNORED, /* says nothing about rows */
    PGOUTPUT_KEEPALIVE,
    PGOUTPUT_BEGIN,
    PGOUTPUT_COMMIT,
    PGOUTPUT_RELATION,
    PGOUTPUT_INSERT,
    PGOUTPUT_UPDATE,
    PGOUTPUT_DELETE,
    PGOUTPUT_TRUNCATE,
};

struct pgoutput_message {
    enum pgoutput_kind kind;
    uint64_t position; /* KEEPALIVE, COMMIT: all that was committed up to here has been sent */
    bool wants_reply;
    uint32_t xid; /* BEGIN */
    uint32_t relation;
    struct carpool_text columns;   /* RELATION */
    struct carpool_text old_row;   /* may be empty in an UPDATE, if the replica identity stayed */
    struct carpool_text new_row;   /* empty in a DELETE */
    struct carpool_text relations; /* TRUNCATE */
};

/* False if the frame is broken, or of a kind that we do not know. */
[[nodiscard]] bool pgoutput_read(struct carpool_text frame, struct pgoutput_message *message);

[[nodiscard]] bool pgoutput_next_relation(struct carpool_text *relations, uint32_t *relation);

/* The value that `row` has for a column. False if it is null or was not sent. */
[[nodiscard]] bool pgoutput_find(struct carpool_text columns, struct carpool_text row,
                                 const char *column, struct carpool_text *value);
