/* The ledger of producers' sequence numbers (ledger.sql): sets it up at first need, answers the
 * calls that reserve numbers or track an import, and forgets idle producers. trip/numbering.h is
 * how writes use it. Engine thread only. */
#pragma once

#include "server/backend/pg/connection/script.h"
#include "server/backend/pg/own_schema/own_schema.h"
#include "server/core/service.h"

struct ledger {
    struct call_service service;
    struct pool *pool;
    const struct config *config;
    const char *const *functions;      /* for own_schema_migrate; jobs put a longer list here */
    bool is_ready;                     /* the schema is there, as far as we know */
    struct own_schema_problem problem; /* why it was not, when last tried */
    int64_t next_try_us;
    int64_t look_first_until_us; /* resends were just seen, so batches look their numbers up */
    struct script pruning;
    int64_t pruned_us;
};

/* Give these to every own_schema_migrate: older functions would spoil the migrated archive. */
extern const char ledger_functions[];

/* Adds its service to the engine's core. */
void ledger_open(struct ledger *ledger, struct pool *pool, const struct config *config);
void ledger_close(struct ledger *ledger);

/* Between rounds: makes or migrates the schema, unless it is ready or has only just failed. Then
 * calls `next` with the connection's listener, perhaps at once, unless the connection is lost. */
void ledger_set_up(struct ledger *ledger, struct connection *connection,
                   void (*next)(struct pg_listener *listener));

/* Has the database forget producers that have been idle for too long, if that is due. */
void ledger_prune(struct ledger *ledger);

/* calls.c: the service's `take`. */
void ledger_take_call(struct call_service *service, struct call *call);
