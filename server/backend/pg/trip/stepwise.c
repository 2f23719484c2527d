#include "server/backend/pg/trip/stepwise.h"

#include "server/backend/pg/connection/session_settings.h"

/* A write that has a transaction to itself can leave behind only what it set for the session. */
static void send_reset(struct trip *trip, uint32_t subject)
{
    const struct source *source = trip->source;
    if (!source->schema.writes_alone) {
        trip_send_sql(trip, "RESET ALL", subject);
        trip_send_sql(trip, "DISCARD TEMP", subject);
        trip_send_sql(trip,
                      "SELECT set_config('session_authorization', NULL, false),"
                      " set_config('role', NULL, false), " SESSION_SETTINGS("false"),
                      subject);
        trip_send_settings(trip);
    } else if (source->reach.clear_settings != NULL) {
        trip_send_sql(trip, source->reach.clear_settings, subject);
    }
}

/* A check that is immediate runs at the end of each statement. That is early enough for the write's
 * own, and can stay so; but it is too early for a statement in a trigger. */
void stepwise_send_end_of_write(struct trip *trip, uint32_t index)
{
    const struct reach *reach = &trip->source->reach;
    const uint32_t subject = trip_subject_of(trip, trip->entries[index]);
    if (reach->defers && (trip->count > 1 || reach->keeps_state) &&
        (index == 0 || reach->runs_code)) {
        trip_send_deferred_checks(trip, subject);
        if (reach->runs_code && reach->defer_again != NULL) {
            trip_send_sql(trip, reach->defer_again, subject);
        }
    }
    if (reach->keeps_state) {
        send_reset(trip, subject);
    }
}
