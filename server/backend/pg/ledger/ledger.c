#include "server/backend/pg/ledger/ledger.h"

#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

enum {
    MIGRATION_PAUSE_US = 1000 * 1000,
    LONGEST_PRUNE_INTERVAL_US = 60 * 1000 * 1000,
};

struct migration {
    struct ledger *ledger;
    struct connection *connection;
    void (*next)(struct pg_listener *listener);
    struct own_schema_problem problem;
};

static int64_t now_of(const struct ledger *ledger)
{
    return engine_now_us(pool_engine(ledger->pool));
}

static void migrate(void *argument, PGconn *session)
{
    struct migration *migration = argument;
    migration->problem = own_schema_migrate(session, migration->ledger->functions);
}

static void on_migrated(void *argument)
{
    const struct migration migration = *(struct migration *)argument;
    struct ledger *ledger = migration.ledger;
    free(argument);
    if (migration.problem.status != CARPOOL_OK && !connection_is_usable(migration.connection)) {
        free(migration.problem.message);
        return;
    }
    free(ledger->problem.message);
    ledger->problem = migration.problem;
    ledger->is_ready = ledger->problem.status == CARPOOL_OK;
    ledger->next_try_us = ledger->is_ready ? 0 : now_of(ledger) + MIGRATION_PAUSE_US;
    if (!ledger->is_ready) {
        log_error("%s", ledger->problem.message);
    }
    migration.next(connection_listener(migration.connection));
}

void ledger_set_up(struct ledger *ledger, struct connection *connection,
                   void (*next)(struct pg_listener *listener))
{
    if (ledger->is_ready || now_of(ledger) < ledger->next_try_us) {
        next(connection_listener(connection));
        return;
    }
    struct migration *migration = memory_new(1, sizeof *migration);
    *migration = (struct migration){.ledger = ledger, .connection = connection, .next = next};
    if (!connection_offload(connection, migrate, on_migrated, migration)) {
        migration->problem = (struct own_schema_problem){
            CARPOOL_UNAVAILABLE, memory_string("no file descriptor or thread is left")};
        on_migrated(migration);
        ledger->next_try_us = 0; /* the database was not asked, so there is no need to pause */
    }
}

static void send_prune(struct script *script)
{
    const struct ledger *ledger = CONTAINER_OF(script, struct ledger, pruning);
    params_add_integer(&script->params, ledger->config->remember_producers_us);
    script_send(script, (struct statement){.sql = "SELECT carpool.forget_idle_producers($1)",
                                           .is_unprepared = true});
    script_end_round(script);
}

void ledger_prune(struct ledger *ledger)
{
    const int64_t half_us = ledger->config->remember_producers_us / 2;
    const int64_t interval_us =
        half_us < LONGEST_PRUNE_INTERVAL_US ? half_us : LONGEST_PRUNE_INTERVAL_US;
    if (ledger->is_ready && !script_is_running(&ledger->pruning) &&
        now_of(ledger) - ledger->pruned_us >= interval_us) {
        ledger->pruned_us = now_of(ledger);
        script_start(&ledger->pruning, ledger->pruned_us + SERVICE_TIMEOUT_US);
    }
}

void ledger_open(struct ledger *ledger, struct pool *pool, const struct config *config)
{
    static const char *const functions[] = {ledger_functions, NULL};
    *ledger = (struct ledger){
        .service = {.take = ledger_take_call},
        .pool = pool,
        .config = config,
        .functions = functions,
        .pruning = {.pool = pool,
                    .use = POOL_CHECK,
                    .timeout_us = SERVICE_TIMEOUT_US,
                    .send = send_prune},
    };
    core_set_ledger(engine_core(pool_engine(pool)), &ledger->service);
}

void ledger_close(struct ledger *ledger)
{
    script_cancel(&ledger->pruning);
    free(ledger->problem.message);
}
