#include "server/backend/pg/trip/turn.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/base/memory.h"

enum {
    /* "CARP", to keep our locks apart from the application's own. */
    LOCK_SPACE = 0x43415250,
    /* A write that was set aside keeps others waiting while it has the turn. */
    ASIDE_LOCK_WAIT_US = 10 * 1000,
};

struct turn_lock {
    int32_t id;
    bool is_shared;
};

static void add_locks(struct buffer *locks, const int32_t *ids, size_t count, bool is_shared)
{
    for (size_t i = 0; i < count; i++) {
        buffer_append(locks, &(struct turn_lock){ids[i], is_shared}, sizeof(struct turn_lock));
    }
}

static bool sets_meet(struct table_set first, struct table_set second)
{
    for (size_t i = 0; i < first.count; i++) {
        for (size_t j = 0; j < second.count; j++) {
            if (first.ids[i] == second.ids[j]) {
                return true;
            }
        }
    }
    return false;
}

/* All batches lock in one order, and ask for the stronger mode first, so none deadlock. */
static int compare_locks(const void *first, const void *second)
{
    const struct turn_lock *a = first;
    const struct turn_lock *b = second;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : a->is_shared - b->is_shared;
}

static void assign_locks(struct pg_pipeline *pipeline, struct pg_pipeline *const *serial,
                         size_t serial_count)
{
    const struct reach *reach = &pipeline->source->reach;
    struct buffer *locks = &pipeline->turn_locks;
    buffer_clear(locks);
    if (pipeline->source->schema.is_serial) {
        add_locks(locks, &reach->turn, 1, false);
        add_locks(locks, reach->changes.ids, reach->changes.count, false);
        add_locks(locks, reach->uses.ids, reach->uses.count, true);
    }
    for (size_t i = 0; i < serial_count && pipeline->config->batch_mode != BATCH_MODE_MERGED; i++) {
        const struct reach *other = &serial[i]->source->reach;
        if (sets_meet(reach->writes, other->uses)) {
            add_locks(locks, &other->turn, 1, true);
        }
    }
    memory_require(!locks->failed);
    if (locks->size > 0) {
        qsort(locks->data, locks->size / sizeof(struct turn_lock), sizeof(struct turn_lock),
              compare_locks);
    }
}

void turn_assign_locks(struct postgres *postgres)
{
    struct pg_pipeline **serial =
        memory_new(postgres->pipeline_count, sizeof(struct pg_pipeline *));
    size_t serial_count = 0;
    for (size_t i = 0; i < postgres->pipeline_count; i++) {
        if (postgres->pipelines[i].source->schema.is_serial) {
            serial[serial_count++] = &postgres->pipelines[i];
        }
    }
    for (size_t i = 0; i < postgres->pipeline_count; i++) {
        assign_locks(&postgres->pipelines[i], serial, serial_count);
    }
    free(serial);
}

/* `scope` is "_xact" for the transaction, or "" for the session. */
static void send_locks(struct trip *trip, const char *scope)
{
    const struct turn_lock *locks = (const struct turn_lock *)trip->pipeline->turn_locks.data;
    struct buffer *sql = trip_new_sql(trip);
    buffer_append_string(sql, "SELECT set_config('lock_timeout', '1s', true)");
    for (size_t i = 0; i < trip->pipeline->turn_locks.size / sizeof *locks; i++) {
        if (i == 0 || locks[i].id != locks[i - 1].id) {
            buffer_printf(sql, ", pg_advisory%s_lock%s(%d, %" PRId32 ")", scope,
                          locks[i].is_shared ? "_shared" : "", LOCK_SPACE, locks[i].id);
        }
    }
    trip_send_sql(trip, buffer_string(sql), TRIP_SUBJECT_TURN);
}

void turn_send_give_up(struct trip *trip)
{
    if (trip->source->reach.keeps_snapshot) {
        trip_send_sql(trip, "SELECT pg_advisory_unlock_all()", TRIP_SUBJECT_TURN);
    }
}

void turn_send_take(struct trip *trip)
{
    if (trip->pipeline->turn_locks.size == 0) {
        return;
    }
    if (trip->batch->aside && trip->batch->lock_wait_us > ASIDE_LOCK_WAIT_US) {
        trip->batch->lock_wait_us = ASIDE_LOCK_WAIT_US;
    }
    /* A transaction that keeps one snapshot would not see the batches that it had waited for. So it
     * waits with locks of the session, and then starts afresh. */
    if (trip->source->reach.keeps_snapshot) {
        send_locks(trip, "");
        trip_send_sql(trip, "ROLLBACK AND CHAIN", TRIP_SUBJECT_TURN);
    }
    send_locks(trip, "_xact");
    turn_send_give_up(trip);
    trip_send_settings(trip);
}
