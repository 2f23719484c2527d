/* One batch's trip to the database, on one connection. A trip goes in rounds: a step sends some
 * statements and names the step to follow once they have all succeeded. After an error,
 * recovery.c takes over instead.
 *
 * COMMIT goes only after every write has answered. So a trip that is cut short before it has
 * certainly changed nothing, even if its backend lives on. */
#pragma once

#include "server/backend/pg/connection/errors.h"
#include "server/backend/pg/connection/pool.h"
#include "server/backend/pg/ledger/ledger.h"

/* A pipeline that PostgreSQL serves. */
struct pg_pipeline {
    struct handler handler;
    struct postgres *postgres;
    const struct pipeline_config *config;
    struct source *source;
    int64_t verified_us;      /* when its source last proved current */
    uint64_t new_key_run;     /* how many writes in a row, of those that could, have inserted */
    uint64_t change_run;      /* how many stepwise writes in a row have changed their row */
    struct buffer turn_locks; /* turn.c's own */
};

/* What all pipelines share. */
struct postgres {
    struct engine *engine;
    const struct config *config;
    struct pg_pipeline *pipelines;
    size_t pipeline_count;
    struct pool *pool;
    struct ledger ledger;
    struct params params; /* of the statement being sent */
    struct buffer sql;    /* likewise */

    /* postgres.c's own. */
    struct event *heartbeat;
    size_t next_verified;
    struct script ping;
};

struct trip;

/* What a trip is for. */
struct trip_plan {
    enum pool_use use;
    void (*first_step)(struct trip *trip);
    /* Takes the batch back. For one of core's that is batch_finish. */
    void (*finish)(struct batch *batch, enum verdict verdict);
};

/* trip.c alone moves a trip on. */
enum trip_phase {
    TRIP_RUNNING,
    TRIP_COMMITTING, /* COMMIT has been sent, and not answered */
    TRIP_COMMITTED,
    TRIP_RECOVERING, /* a round has failed, and nothing will be committed */
};

struct trip {
    struct pg_listener listener;
    struct pg_pipeline *pipeline;
    struct source *source;
    struct batch *batch;
    struct trip_plan plan;
    enum trip_phase phase;
    struct connection *connection;
    struct event *deadline;
    int64_t spare_us; /* from `deadline` to the pipeline's timeout */
    void (*next)(struct trip *trip);
    struct arena arena;     /* lasts as long as the trip */
    struct entry **entries; /* those of the batch's that are to run; a step may sort them */
    uint32_t count;

    /* What has gone wrong. */
    PGresult *error; /* the first of the last round */
    uint32_t error_subject;
    bool may_lose_race; /* a unique violation may only mean that its one row has just appeared */
    bool is_outdated;   /* the database no longer matches `source` */
    struct carpool_outcome abandoned; /* why we cut the connection ourselves, unless OK */

    /* Each is known only to the file that makes it, and NULL until then. */
    void *runner_state;
    struct numbered_writes *numbering;
    struct recovery *recovery;
};

/* Only when the pool has room for the plan's use. The batch may be finished at once. */
void trip_start(struct pg_pipeline *pipeline, struct batch *batch, struct trip_plan plan);

/* For steps. */

static inline struct trip *trip_of(struct pg_listener *listener)
{
    return CONTAINER_OF(listener, struct trip, listener);
}

static inline struct entry_group trip_group(const struct trip *trip)
{
    return (struct entry_group){trip->batch, trip->entries, trip->count};
}

/* A statement's subject is the entry that it alone is for; or this, or 0. */
#define TRIP_SUBJECT_TURN UINT32_MAX

static inline uint32_t trip_subject_of(const struct trip *trip, const struct entry *entry)
{
    return (uint32_t)(entry - trip->batch->entries) + 1;
}

/* NULL if the subject is no entry. */
static inline struct entry *trip_entry_of(const struct trip *trip, uint32_t subject)
{
    return subject >= 1 && subject <= trip->batch->count ? &trip->batch->entries[subject - 1]
                                                         : NULL;
}

/* The shared buffers for the next statement, emptied. */
struct buffer *trip_new_sql(struct trip *trip);
struct params *trip_new_params(struct trip *trip);

/* Sends a statement on `group` as `b`. Leave its `params` unset. */
void trip_send_batch(struct trip *trip, struct statement statement, struct shape shape,
                     struct entry_group group);

/* Settings for the transaction that follows; a plain table read needs them only behind a pooler. */
void trip_send_settings(struct trip *trip);

/* A statement with no parameters, whose result does not matter. */
void trip_send_sql(struct trip *trip, const char *sql, uint32_t subject);

void trip_send_begin(struct trip *trip);
void trip_send_rollback(struct trip *trip);

/* So that a later write cannot hide what an earlier one has violated. From here on, every check
 * runs at the end of its statement. */
void trip_send_deferred_checks(struct trip *trip, uint32_t subject);

/* Sets `is_outdated` if the table, or anything that its writes reach, has changed. */
void trip_send_fingerprint(struct trip *trip);

void trip_end_round(struct trip *trip, void (*next)(struct trip *trip));

/* Adds a row to an entry's answer. */
void trip_take_row(struct trip *trip, struct entry *entry, const PGresult *result, int row,
                   int number_column);

/* Sets `is_outdated` and returns false unless the result's columns are the source's outputs. */
bool trip_check_columns(struct trip *trip, const PGresult *result, int number_column);

/* From a reader: gives up on the batch as some item's fault. */
void trip_abandon(struct trip *trip, enum carpool_status status, const char *message);

/* The last steps. Each frees the trip in the end. */
/* Rolls back, because the batch cannot be answered as it ran. It runs again, with `culprit`, unless
 * that is NULL, by itself. */
void trip_start_over(struct trip *trip, const struct entry *culprit);
void trip_commit(struct trip *trip);
void trip_succeed(struct trip *trip);
void trip_finish(struct trip *trip, enum verdict verdict, bool connection_is_sound);
void trip_lose(struct trip *trip);

/* recovery.c. Takes over the error of the round that has failed, and ends the trip. */
void recovery_begin(struct trip *trip);
void recovery_free(struct recovery *recovery);
