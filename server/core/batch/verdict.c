/* What follows from the end of a batch.
 *
 * A batch that fails by some item's fault is split, and the first part runs while the second waits
 * as its suspects. If the first part fails too, the suspects go back to the queue, to join a
 * full batch. If it succeeds, the fault is among the suspects, which are halved at once.
 *
 * If the handler knows the culprit, that alone is the suspect. It is still not answered until it
 * has failed by itself, since its error came from writes before it that were rolled back.
 */
#include "server/core/batch/followers.h"
#include "server/core/batch/order.h"
#include "server/core/call/observer.h"

/* Its entries are all for one unit, or for equal ones. */
static bool is_alone(const struct lane_batch *batch)
{
    const struct batch *sent = &batch->batch;
    return sent->entries[0].item->unit == sent->entries[sent->count - 1].item->unit;
}

static void run_as_piece(struct lane_batch *batch)
{
    batch->role = ROLE_PIECE;
    batch->batch.attempts = 0;
    batch_move(batch, BATCH_RETRYING);
}

static void make_last_a_suspect(struct lane_batch *batch)
{
    unit_move(unit_of(batch->units.previous), UNIT_BATCHED, &batch->suspects);
}

/* Only while there are no suspects. */
static void halve(struct lane_batch *batch)
{
    size_t count = 0;
    LIST_EACH (link, &batch->units) {
        count++;
    }
    for (size_t moved = 0; moved < count / 2; moved++) {
        make_last_a_suspect(batch);
    }
    batch->lane->counters->splits += count > 1;
    run_as_piece(batch);
}

/* Likewise. What came after the culprit goes back to the queue. */
static void single_out(struct lane_batch *batch, const struct unit *culprit)
{
    while (batch->units.previous != &culprit->link) {
        unit_move(unit_of(batch->units.previous), UNIT_QUEUED, NULL);
    }
    if (batch->units.next != &culprit->link) {
        make_last_a_suspect(batch);
    }
    batch->lane->counters->splits++;
    run_as_piece(batch);
}

static void split(struct lane_batch *batch)
{
    if (batch->role == ROLE_WHOLE) {
        tuning_note_whole_batch(&batch->lane->tuning, false);
    }
    units_put_back(&batch->suspects);
    if (batch->batch.culprit != NULL) {
        single_out(batch, batch->batch.culprit->item->unit);
    } else {
        halve(batch);
    }
}

void verdict_move_on(struct lane_batch *batch)
{
    if (list_is_empty(&batch->suspects)) {
        batch_move(batch, BATCH_ENDED);
        return;
    }
    LIST_EACH (link, &batch->suspects) {
        unit_move(unit_of(link), UNIT_BATCHED, batch->units.previous);
    }
    halve(batch);
}

static void fail_all(struct lane_batch *batch)
{
    units_put_back(&batch->suspects);
    LIST_EACH (link, &batch->units) {
        unit_fail(unit_of(link), &batch->batch.failure);
    }
    batch_move(batch, BATCH_ENDED);
}

/* Expiry passes over a unit while it is in flight. */
static void take_back(struct unit *unit)
{
    struct scheduler *scheduler = unit->lane->pipeline->scheduler;
    unit_move(unit, UNIT_BATCHED, NULL);
    if (call_is_over(unit_call(unit), scheduler->now_us)) {
        scheduler->expiry_due_us = scheduler->now_us;
    }
}

static void pass_on_hashed(struct lane_batch *batch)
{
    for (uint32_t i = 0; i < batch->batch.count; i++) {
        batch->batch.entries[i].item->key_hash = batch->batch.entries[i].key_hash;
    }
    LIST_EACH (link, &batch->units) {
        take_back(unit_of(link));
        order_enter(unit_of(link));
    }
}

/* Equal reads are fetched once, but each gets a copy. Those past what one answer may hold go round
 * again, so that a crowd at one large row cannot multiply it without bound. */
static void put_back_excess(struct lane_batch *batch)
{
    size_t bytes = batch->batch.rows.size;
    if (bytes * batch->lane->pipeline->settings->batch_size <= CARPOOL_MAX_ANSWER_BYTES) {
        return;
    }
    struct list excess;
    list_init(&excess);
    LIST_EACH (link, &batch->units) {
        struct unit *unit = unit_of(link);
        const struct entry *entry = &batch->batch.entries[unit->position];
        bytes += entry->item != unit->items ? entry->row_bytes : 0;
        if (entry->item != unit->items && bytes > CARPOOL_MAX_ANSWER_BYTES) {
            take_back(unit);
            unit_move(unit, UNIT_BATCHED, excess.previous);
        }
    }
    units_put_back(&excess);
}

static void answer_all(struct lane_batch *batch)
{
    struct lane *lane = batch->lane;
    struct pipeline *pipeline = lane->pipeline;
    tuning_note_served(&lane->tuning, batch->batch.count, batch->batch.rows.size,
                       list_is_empty(&lane->waiting_calls) ? 0 : lane->admitted_items,
                       lane_now_us(lane));
    put_back_excess(batch);
    results_share_out(batch);
    if (lane->kind == BATCH_READ && pipeline->cache != NULL) {
        pipeline->scheduler->cache_hooks->fill(pipeline, &batch->batch);
    }
    /* Followers stand last. Answered first, they need not be handed their keys. */
    while (unit_of(batch->units.previous)->awaited_keys > 0) {
        unit_answer(unit_of(batch->units.previous));
    }
    LIST_EACH (link, &batch->units) {
        unit_answer(unit_of(link));
    }
}

static void on_done(struct lane_batch *batch)
{
    if (batch->role == ROLE_WHOLE) {
        tuning_note_whole_batch(&batch->lane->tuning, true);
    }
    if (batch->lane->kind == BATCH_IDENTIFY) {
        pass_on_hashed(batch);
    } else {
        answer_all(batch);
    }
    verdict_move_on(batch);
}

static void on_fault(struct lane_batch *batch)
{
    if (is_alone(batch)) {
        fail_all(batch);
    } else {
        split(batch);
    }
}

static void on_retryable(struct lane_batch *batch)
{
    if (!tuning_retries(batch->batch.attempts, is_alone(batch))) {
        on_fault(batch);
        return;
    }
    batch->lane->counters->retries++;
    batch->role = batch->role == ROLE_ASIDE ? ROLE_PIECE : batch->role;
    batch_move(batch, BATCH_RETRYING);
}

static bool has_met_lock(const struct batch *sent, const struct unit *unit)
{
    bool has = sent->culprit != NULL && sent->culprit->item->unit == unit;
    for (uint32_t i = unit->position; i < unit->position + unit->count && i < sent->count; i++) {
        has |= sent->entries[i].locked;
    }
    return has;
}

static bool set_locked_aside(struct lane_batch *batch)
{
    const bool is_only = is_alone(batch);
    bool found = false;
    LIST_EACH (link, &batch->units) {
        if (is_only ||
            (has_met_lock(&batch->batch, unit_of(link)) && !order_awaits_list(unit_of(link)))) {
            unit_move(unit_of(link), UNIT_ASIDE, NULL);
            batch->lane->counters->set_aside += batch->role != ROLE_ASIDE;
            found = true;
        }
    }
    return found;
}

static void on_locked(struct lane_batch *batch)
{
    if (batch->role != ROLE_ASIDE) {
        tuning_note_lock(&batch->lane->tuning, batch->batch.started_us, lane_now_us(batch->lane));
    }
    const struct list *aside = &batch->lane->aside;
    const struct list *last_aside = aside->previous;
    if (!set_locked_aside(batch)) {
        split(batch);
        return;
    }
    units_put_back(&batch->suspects);
    units_put_back(&batch->units);
    for (struct list *link = last_aside->next; link != aside; link = link->next) {
        order_hold_back_list(unit_of(link));
    }
    batch_move(batch, BATCH_ENDED);
}

static void on_unknown(struct lane_batch *batch)
{
    batch->batch.failure.status = CARPOOL_UNKNOWN;
    fail_all(batch);
}

static const struct {
    void (*follow)(struct lane_batch *batch);
    const char *failure;
} verdicts[] = {
    [VERDICT_DONE] = {on_done, NULL},          [VERDICT_FAULT] = {on_fault, "an item's fault"},
    [VERDICT_LOCKED] = {on_locked, "locked"},  [VERDICT_RETRYABLE] = {on_retryable, "retryable"},
    [VERDICT_REFUSED] = {fail_all, "refused"}, [VERDICT_UNKNOWN] = {on_unknown, "commit unknown"},
};

static void tell_observer(struct lane_batch *batch, enum verdict verdict, struct observer *observer)
{
    static const char *const operations[] = {
        [BATCH_READ] = "read", [BATCH_WRITE] = "write", [BATCH_IDENTIFY] = "identify"};
    const struct pipeline *pipeline = batch->lane->pipeline;
    const struct batch *sent = &batch->batch;
    struct buffer traces = {0};
    LIST_EACH (link, &batch->units) {
        void *trace = unit_call(unit_of(link))->trace;
        if (trace != NULL) {
            buffer_append(&traces, &trace, sizeof trace);
        }
    }
    const struct batch_report report = {
        .pipeline = pipeline->settings->name,
        .operation = operations[sent->kind],
        .runs_plugin = pipeline->schema->kind == SCHEMA_PLUGIN,
        .item_count = sent->count,
        .started_us = sent->started_us,
        .sent_us = sent->sent_us,
        .ended_us = lane_now_us(batch->lane),
        .failure = verdicts[verdict].failure,
        .sqlstate = sent->failure.sqlstate,
        .traces = (void *const *)traces.data,
        .trace_count = traces.size / sizeof(void *),
    };
    if (report.trace_count > 0) {
        observer->batch_ended(observer, &report);
    }
    buffer_free(&traces);
}

static void report(struct lane_batch *batch, enum verdict verdict)
{
    const struct lane *lane = batch->lane;
    const struct batch *sent = &batch->batch;
    if (sent->kind != BATCH_IDENTIFY && sent->sent_us != 0) {
        histogram_add(&lane->counters->batch_size, sent->count);
        histogram_add(&lane->counters->database_us, (uint64_t)(lane_now_us(lane) - sent->sent_us));
    }
    if (lane->pipeline->scheduler->observer != NULL) {
        tell_observer(batch, verdict, lane->pipeline->scheduler->observer);
    }
}

/* For a batch that was certainly not applied. True if it had followers. */
static bool take_all_back(struct lane_batch *batch)
{
    LIST_EACH (link, &batch->units) {
        take_back(unit_of(link));
    }
    if (batch->lane->kind != BATCH_WRITE || !followers_send_back(batch)) {
        return false;
    }
    batch->batch.culprit = NULL; /* it may have been one of them */
    return true;
}

void batch_finish(struct batch *sent, enum verdict verdict)
{
    struct lane_batch *batch = lane_batch_of(sent);
    batch_move(batch, BATCH_HELD);
    lane_activate(batch->lane);
    if (batch->role == ROLE_CHECK) {
        batch->lane->pipeline->checks_finished++;
        batch_move(batch, BATCH_ENDED);
        return;
    }
    report(batch, verdict);
    const bool had_followers =
        verdict != VERDICT_DONE && verdict != VERDICT_UNKNOWN && take_all_back(batch);
    if (had_followers && verdict == VERDICT_FAULT) {
        batch_move(batch, BATCH_RETRYING);
    } else {
        verdicts[verdict].follow(batch);
    }
}
