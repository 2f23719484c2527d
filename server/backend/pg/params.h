/* A statement's parameters, with a batch's cells as PostgreSQL's binary arrays. Starts zeroed,
 * and is reused from statement to statement. */
#pragma once

#include "server/backend/pg/sql.h"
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
struct riders {
    const struct batch *batch;
    struct entry *const *entries;
    uint32_t count;
};

void params_clear(struct params *params);
void params_free(struct params *params);

void params_add_text(struct params *params, const char *text);

/* The riders' numbers, counting from 1. */
void params_add_numbers(struct params *params, struct riders riders);

/* Two arrays: the identities that the riders' producers belong to, and the producers' names. */
void params_add_producers(struct params *params, struct riders riders);

void params_add_sequences(struct params *params, struct riders riders);

/* An array of the `count` texts in `texts`, each written as wire.h does. */
void params_add_texts(struct params *params, struct carpool_text texts, uint32_t count);

/* Their numbers, then an array for each column of `shape`; or those of a single rider, bare. */
void params_add_batch(struct params *params, const struct source *source, struct shape shape,
                      struct riders riders);

/* Just the array of the riders' first cells. */
void params_add_keys(struct params *params, const struct source *source, struct riders riders);

/* Once all are added: points `values` at them. */
void params_seal(struct params *params);
