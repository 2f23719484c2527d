#include "server/backend/pg/connection/script.h"

#include <event2/event.h>

#include "server/backend/pg/connection/errors.h"
#include "server/backend/pg/connection/session_settings.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/core/batch/tuning.h"
#include "server/engine/engine.h"
#include "server/log/log.h"

static void set_timer(struct script *script, int64_t after_us)
{
    const struct timeval after = clock_timeval(after_us > 0 ? after_us : 0);
    memory_require(script->timer != NULL && evtimer_add(script->timer, &after) == 0);
}

static void wait_for_connection(struct script *script, enum pool_use use)
{
    set_timer(script, script->deadline_us - engine_now_us(pool_engine(script->pool)));
    pool_wait(script->pool, &script->waiter, use);
}

static void release(struct script *script, bool connection_is_sound)
{
    pool_stop_waiting(&script->waiter);
    if (script->connection != NULL) {
        pool_give_back(script->pool, script->connection, script->waiter.use, connection_is_sound);
    }
    params_free(&script->params);
    script->params = (struct params){0};
    script->connection = NULL;
    script->error = NULL;
}

void script_cancel(struct script *script)
{
    if (script_is_running(script)) {
        PQclear(script->error);
        release(script, false);
        event_free(script->timer);
        script->timer = NULL;
    }
}

static void end_attempt(struct script *script, enum verdict verdict, struct carpool_outcome outcome,
                        bool connection_is_sound)
{
    PGresult *error = script->error; /* `outcome` may borrow from it */
    release(script, connection_is_sound);
    const bool has_time = engine_read_clock(pool_engine(script->pool)) < script->deadline_us;
    if (has_time && verdict == VERDICT_LOCKED) {
        wait_for_connection(script, POOL_LOCKED_WRITE);
    } else if (has_time && verdict == VERDICT_RETRYABLE && tuning_retries(script->attempts, true)) {
        wait_for_connection(script, script->use);
    } else {
        script_cancel(script);
        if (script->done != NULL) {
            script->done(script, verdict, outcome);
        }
    }
    PQclear(error);
}

void script_skip(struct script *script, enum verdict verdict, struct carpool_outcome outcome)
{
    end_attempt(script, verdict, outcome, true);
}

static void on_lost(struct pg_listener *listener)
{
    struct script *script = script_of(listener);
    if (script->has_timed_out && !script->is_committing) {
        end_attempt(script, VERDICT_REFUSED, error_timed_out(), false);
    } else {
        end_attempt(script, script->is_committing ? VERDICT_UNKNOWN : VERDICT_RETRYABLE,
                    error_note_lost_connection(script->is_committing), false);
    }
}

static void send_plain(struct script *script, const char *sql)
{
    connection_send(script->connection, &(struct statement){.sql = sql, .is_unprepared = true});
}

static void on_round_end(struct pg_listener *listener, PGresult *error, uint32_t subject)
{
    struct script *script = script_of(listener);
    if (error != NULL) {
        PQclear(script->error);
        script->error = error;
        script->error_subject = subject;
    } else if (script->error == NULL) {
        end_attempt(script, VERDICT_DONE, outcome_of(CARPOOL_OK, ""), !script->has_timed_out);
        return;
    }
    const struct error_meaning meaning = error_meaning(script->error);
    if (meaning.spoils_connection && meaning.verdict == VERDICT_RETRYABLE) {
        on_lost(listener);
    } else if (connection_in_transaction(script->connection)) {
        script->is_committing = false;
        send_plain(script, "ROLLBACK");
        script_end_round(script);
    } else {
        const struct carpool_outcome outcome = error_outcome(script->error, meaning.status);
        if (outcome.status == CARPOOL_INTERNAL || meaning.verdict == VERDICT_REFUSED) {
            log_error("a statement on the schema `carpool` failed with SQLSTATE %.*s",
                      TEXT_ARGS(outcome.sqlstate));
        }
        end_attempt(script, meaning.verdict, outcome,
                    !meaning.spoils_connection && !script->has_timed_out);
    }
}

static void on_timer([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                     void *argument)
{
    struct script *script = argument;
    if (script->connection == NULL) {
        script_skip(script, VERDICT_REFUSED, error_timed_out());
        return;
    }
    log_warn("the database did not answer within the timeout");
    script->has_timed_out = true;
    connection_interrupt(script->connection);
}

static void on_room(struct pool_waiter *waiter)
{
    struct script *script = CONTAINER_OF(waiter, struct script, waiter);
    script->connection = pool_take(script->pool, waiter->use);
    if (script->connection == NULL) {
        script_skip(script, VERDICT_REFUSED, error_database_down());
        return;
    }
    script->attempts++;
    script->is_committing = false;
    script->has_timed_out = false;
    script->error_subject = 0;
    set_timer(script, script->timeout_us);
    connection_set_listener(script->connection, &script->listener);
    script->send(script);
}

void script_start(struct script *script, int64_t deadline_us)
{
    script->listener = (struct pg_listener){on_round_end, on_lost};
    script->waiter.on_room = on_room;
    script->timer = evtimer_new(engine_events(pool_engine(script->pool)), on_timer, script);
    script->deadline_us = deadline_us;
    script->attempts = 0;
    wait_for_connection(script, script->use);
}

void script_send(struct script *script, struct statement statement)
{
    statement.params = &script->params;
    connection_send(script->connection, &statement);
    params_clear(&script->params);
}

void script_send_settings(struct script *script)
{
    if (pool_is_behind_pooler(script->pool)) {
        send_plain(script, "SELECT " SESSION_SETTINGS("true"));
    }
}

void script_send_begin(struct script *script)
{
    send_plain(script, "BEGIN ISOLATION LEVEL READ COMMITTED");
    script_send_settings(script);
}

void script_commit(struct script *script)
{
    script->is_committing = true;
    send_plain(script, "COMMIT");
    script_end_round(script);
}

void script_end_round(struct script *script)
{
    connection_end_round(script->connection);
}
