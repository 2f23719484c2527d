/* One batch's trip to the database, on one connection. A trip goes in rounds: a step sends some
 * statements and names the step to follow once they have all succeeded. After an error,
 * recovery.c takes over instead.
 *
 * COMMIT goes only after every write has answered. So a trip that is cut short before it has
 * certainly changed nothing, even if its backend lives on. */
#pragma once

#include "server/backend/pg/connection/errors.h"
#include "server/backend/pg/connection/pool.h"
#include "server/backend/pg/trip/numbering.h"

/* One pipeline's way to the database. */
struct pg_pipeline {
    struct handler handler;
    struct backend *backend;
    const struct pipeline_config *config;
    struct source *source;
    void (*run)(struct trip *trip); /* the first step of its reads or writes; NULL: as its kind */
    int64_t verified_us;            /* when its source last proved current */
    uint64_t new_key_run;     /* how many writes in a row, of those that could, have inserted */
    uint64_t change_run;      /* how many stepwise writes in a row have changed their row */
    struct buffer turn_locks; /* turn.c's own */
};

/* What all pipelines share. */
struct backend {
    struct engine *engine;
    const struct config *config;
    struct pg_pipeline *pipelines;
    size_t pipeline_count;
    struct pool *pool;
    struct ledger ledger;
    uint32_t schema_epoch; /* rises whenever prepared statements may be outdated */
    struct params params;  /* of the statement being sent */
    struct buffer sql;     /* likewise */
};

struct trip {
    struct pg_listener listener;
    struct pg_pipeline *pipeline;
    struct source *source;
    struct batch *batch;
    struct connection *connection;
    enum pool_use use;
    struct event *deadline;
    int64_t spare_us; /* from `deadline` to the pipeline's timeout */
    void (*next)(struct trip *trip);
    struct arena arena;     /* lasts as long as the trip */
    struct entry **entries; /* those of the batch's that are to run; a step may sort them */
    uint32_t count;

    void *steps;        /* what the run has found out about each of the batch's entries */
    bool may_lose_race; /* a unique violation may only mean that its one row has just appeared */

    /* run_write.c's own. */
    uint32_t round_count;
    bool has_written;
    struct entry **gathered; /* room for the entries of one statement */
    uint32_t inserted_count;
    uint32_t unconfirmed_count; /* of the rows guessed to be new */

    /* ledger.c's own. */
    struct entry **numbered; /* the entries that have a producer, by producer and number */
    uint32_t numbered_count;
    void (*after_screening)(struct trip *trip);
    struct own_schema_problem migration;
    bool is_settled; /* it failed, but its one entry has an answer all the same */

    bool commit_sent;
    bool is_committed;
    bool is_outdated; /* the database no longer matches `source` */
    bool is_recovering;
    PGconn *lent_session; /* while `work` runs on another thread */
    void (*work)(struct trip *trip, PGconn *session);
    struct carpool_outcome abandoned; /* why we cut the connection ourselves, unless OK */

    PGresult *error; /* the first of the last round */
    uint32_t error_subject;
    PGresult *cause; /* the error that recovery is about */
    uint32_t cause_subject;
    struct source *reloaded;
    char *reload_error;
};

void trip_start(struct pg_pipeline *pipeline, struct batch *batch, enum pool_use use);

/* The first steps. */
void run_read(struct trip *trip);
void run_identify(struct trip *trip);
void run_verify(struct trip *trip);
void run_write(struct trip *trip);
void run_stepwise(struct trip *trip);
void run_own_sql(struct trip *trip);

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

/* Sends the user's own statement, and nothing around it. */
void own_sql_send(struct trip *trip);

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

/* Between rounds: runs `work`, which may block on the session, on another thread. Then `next`. */
void trip_offload(struct trip *trip, void (*work)(struct trip *trip, PGconn *session),
                  void (*next)(struct trip *trip));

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
void recovery_begin(struct trip *trip);
