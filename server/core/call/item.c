#include "server/core/call/item.h"

#define OP_ROW(name, spelling, inserts, resets) {inserts, resets},
static const struct {
    bool inserts;
    bool resets;
} ops[] = {CARPOOL_OPS(OP_ROW)};

bool op_inserts(enum carpool_op op)
{
    return ops[op].inserts;
}

bool op_resets(enum carpool_op op)
{
    return ops[op].resets;
}

const struct cell *item_cell(const struct item *item, uint16_t field)
{
    for (uint16_t i = 0; i < item->cell_count; i++) {
        if (item->cells[i].field == field) {
            return &item->cells[i];
        }
    }
    return NULL;
}

int item_compare_fields(const struct item *a, const struct item *b)
{
    if (a->cell_count != b->cell_count) {
        return a->cell_count - b->cell_count;
    }
    for (uint16_t i = 0; i < a->cell_count; i++) {
        if (a->cells[i].field != b->cells[i].field) {
            return a->cells[i].field - b->cells[i].field;
        }
    }
    return 0;
}

void item_set_outcome(struct item *item, const struct carpool_outcome *outcome)
{
    struct arena *arena = &item->call->arena;
    struct carpool_outcome *copy = arena_take(arena, sizeof *copy);
    *copy = (struct carpool_outcome){
        .status = outcome->status,
        .message = arena_copy(arena, outcome->message),
        .field = arena_copy(arena, outcome->field),
        .sqlstate = arena_copy(arena, outcome->sqlstate),
    };
    item->status = outcome->status;
    item->details = copy;
}
