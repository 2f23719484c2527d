#include "tests/sim/sim.h"

#define OP_TRAITS(name, spelling, inserts, resets) {inserts, resets},
static const struct {
    bool inserts;
    bool resets;
} ops[] = {CARPOOL_OPS(OP_TRAITS)};

bool row_equal(struct row a, struct row b)
{
    return a.exists == b.exists && memcmp(a.values, b.values, sizeof a.values) == 0;
}

static enum carpool_status judge(const struct row *row, const struct write *write)
{
    if (!row->exists) {
        return ops[write->op].inserts ? CARPOOL_OK : CARPOOL_NOT_FOUND;
    }
    if (write->op == CARPOOL_INSERT) {
        return CARPOOL_ALREADY_EXISTS;
    }
    const int64_t stored = row->values[COLUMN_VERSION];
    if (write->expected != ABSENT && write->expected != stored) {
        return CARPOOL_CONFLICT;
    }
    const bool wins = write->op == CARPOOL_DELETE || write->values[COLUMN_VERSION] > stored;
    return wins ? CARPOOL_OK : CARPOOL_STALE;
}

enum carpool_status model_apply(struct row *row, const struct write *write)
{
    const enum carpool_status status = judge(row, write);
    if (status != CARPOOL_OK) {
        return status;
    }
    row->exists = write->op != CARPOOL_DELETE;
    for (enum column column = COLUMN_VERSION; column < COLUMN_COUNT; column++) {
        if (write->values[column] != ABSENT || ops[write->op].resets || !row->exists) {
            row->values[column] = write->values[column];
        }
    }
    return CARPOOL_OK;
}

/* Moves `row` past a write. */
static void replay(const struct sim *sim, struct row *row, const struct errand *errand)
{
    if (errand->committed) {
        const enum carpool_status status = model_apply(row, &errand->write);
        REQUIRE(sim, errand->status == status || errand->status == CARPOOL_UNKNOWN);
        const bool has_row = errand->status == CARPOOL_OK && errand->write.return_row;
        REQUIRE(sim, row_equal(errand->row, has_row ? *row : (struct row){0}));
    }
}

void model_check_key(const struct sim *sim, const struct key_state *key)
{
    struct errand *const *writes = (struct errand *const *)key->writes.data;
    struct row row = {0};
    for (size_t i = 0; i < key->writes.size / sizeof *writes; i++) {
        replay(sim, &row, writes[i]);
    }
    REQUIRE(sim, row_equal(row, key_state_at(key, key_state_count(key) - 1)));
}
