/* A value that has been checked and converted for its field. */
#pragma once

#include "proto/base/text.h"

enum [[gnu::packed]] cell_form{
    CELL_NULL,
    CELL_INTEGER, /* also a boolean */
    CELL_BYTES,
};

struct cell {
    uint16_t field;
    enum cell_form form;
    uint32_t size;
    union {
        int64_t integer;
        const char *bytes;
    };
};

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
