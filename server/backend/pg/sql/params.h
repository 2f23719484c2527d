/* A statement's parameters, with a batch's cells as PostgreSQL's binary arrays. Starts zeroed,
 * and is reused from statement to statement. */
#pragma once

#include "server/backend/pg/sql/sql.h"
#include "server/core/batch/handler.h"

struct params {
    int count;
    int capacity;
    const char **values;
    int *sizes;
    int *formats;
    struct buffer bytes;
};

/* Some of a batch's entries. */
struct entry_group {
    const struct batch *batch;
    struct entry *const *entries;
    uint32_t count;
};

void params_clear(struct params *params);
void params_free(struct params *params);

void params_add_text(struct params *params, const char *text);
void params_add_bytes(struct params *params, struct carpool_text text);
void params_add_integer(struct params *params, int64_t integer);
void params_add_cell(struct params *params, const struct field *field, const struct cell *cell);

/* The group's numbers, counting from 1. */
void params_add_numbers(struct params *params, struct entry_group group);

/* Two arrays: the identities that the group's producers belong to, and the producers' names. */
void params_add_producers(struct params *params, struct entry_group group);

void params_add_sequences(struct params *params, struct entry_group group);

/* An array of the `count` texts in `texts`, each written as wire.h does. */
void params_add_texts(struct params *params, struct carpool_text texts, uint32_t count);

/* Their numbers, then an array for each column of `shape`; or those of a single entry, bare. */
void params_add_batch(struct params *params, const struct source *source, struct shape shape,
                      struct entry_group group);

/* Just the array of the group's first cells. */
void params_add_keys(struct params *params, const struct source *source, struct entry_group group);

/* Once all are added: points `values` at them. */
void params_seal(struct params *params);
