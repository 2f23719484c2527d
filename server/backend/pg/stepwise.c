#include "server/backend/pg/stepwise.h"

#include "server/backend/pg/session_settings.h"

enum {
    /* A write that was set aside keeps all others waiting while it has the turn. */
    ASIDE_LOCK_WAIT_US = 10 * 1000,
};

/* Behind a pooler, RESET ALL would also undo the pooler's own settings, for its other clients. */
bool stepwise_admit(struct trip *trip)
{
    if (trip->batch->count == 1 || !trip->source->reach.keeps_state ||
        !trip->route->backend->config->pooler) {
        return true;
    }
    trip->batch->culprit = trip->batch->entries;
    trip_finish(trip, VERDICT_FAULT, true);
    return false;
}

static void send_sql(struct trip *trip, const char *sql, uint32_t subject)
{
    connection_send(trip->connection, &(struct statement){.sql = sql, .subject = subject});
}

void stepwise_send_drop_early_turn(struct trip *trip)
{
    if (trip->source->reach.take_turn_early != NULL) {
        send_sql(trip, "SELECT pg_advisory_unlock_all()", TRIP_SUBJECT_TURN);
    }
}

void stepwise_send_take_turn(struct trip *trip)
{
    const struct source *source = trip->source;
    if (!source->schema.is_serial) {
        return;
    }
    if (trip->batch->aside && trip->batch->lock_wait_us > ASIDE_LOCK_WAIT_US) {
        trip->batch->lock_wait_us = ASIDE_LOCK_WAIT_US;
    }
    /* A transaction that keeps one snapshot would not see the batches that it had waited for. So it
     * waits first, and then starts afresh. */
    if (source->reach.take_turn_early != NULL) {
        send_sql(trip, source->reach.take_turn_early, TRIP_SUBJECT_TURN);
        send_sql(trip, "ROLLBACK AND CHAIN", TRIP_SUBJECT_TURN);
    }
    send_sql(trip, source->reach.take_turn, TRIP_SUBJECT_TURN);
    stepwise_send_drop_early_turn(trip);
    trip_send_settings(trip);
}

static void send_reset(struct trip *trip, uint32_t subject)
{
    send_sql(trip, "RESET ALL", subject);
    send_sql(trip, "DISCARD TEMP", subject);
    send_sql(trip, "SELECT set_config('role', NULL, false), " SESSION_SETTINGS("false"), subject);
    trip_send_settings(trip);
}

/* A check that is immediate runs at the end of each statement. That is early enough for the write's
 * own, and can stay so; but it is too early for a statement in a trigger. */
void stepwise_send_end_of_write(struct trip *trip, uint32_t index)
{
    const struct reach *reach = &trip->source->reach;
    const uint32_t subject = trip_subject_of(trip, trip->entries[index]);
    const bool resets = reach->keeps_state && !trip->route->backend->config->pooler;
    if (reach->defers && (trip->count > 1 || resets) && (index == 0 || reach->runs_code)) {
        trip_send_deferred_checks(trip, subject);
        if (reach->runs_code && reach->defer_again != NULL) {
            send_sql(trip, reach->defer_again, subject);
        }
    }
    if (resets) {
        send_reset(trip, subject);
    }
}
