/* What follows from the end of a batch.
 *
 * A batch that fails by some item's fault is split, and the first part runs while the second waits
 * as its suspects. If the first part fails too, the suspects go back to the queue, to ride in a
 * full batch. If it succeeds, the fault is among the suspects, which are halved at once.
 *
 * If the handler knows the culprit, that alone is the suspect. It is still not answered until it
 * has failed by itself, since its error came from writes before it that were rolled back.
 */
#include "server/core/batch/followers.h"
#include "server/core/batch/pipeline.h"
#include "server/core/batch/results.h"
#include "server/core/call/observer.h"

enum {
    ATTEMPTS_BEFORE_SPLIT = 3,
    MOST_ATTEMPTS = 40,
    IMPATIENCE_US = 500 * 1000,
};

static void run_again(struct batch *batch)
{
    list_append(&batch->lane->retries, &batch->link);
}

/* Expiry may have passed over these items while they were in flight. */
static void return_from_flight(struct core *core, struct list *items)
{
    LIST_EACH (link, items) {
        item_of(link)->state = ITEM_BOARDING;
        if (call_is_over(item_of(link)->call, core->now_us)) {
            core->expiry_due_us = core->now_us;
        }
    }
}

static void run_as_piece(struct batch *batch)
{
    batch->is_piece = true;
    batch->attempts = 0;
    run_again(batch);
}

static void move_last(struct list *from, struct list *to)
{
    struct list *last = from->previous;
    list_remove(last);
    list_insert_after(to, last);
}

/* Only while `suspects` is empty. */
static void halve(struct batch *batch)
{
    size_t count = 0;
    LIST_EACH (link, &batch->items) {
        count++;
    }
    for (size_t moved = 0; moved < count / 2; moved++) {
        move_last(&batch->items, &batch->suspects);
    }
    batch->lane->counters->splits += count > 1;
    run_as_piece(batch);
}

/* Likewise. What came after the culprit goes back to the queue. */
static void single_out(struct batch *batch, const struct item *culprit)
{
    struct list later;
    list_init(&later);
    while (batch->items.previous != &culprit->link) {
        move_last(&batch->items, &later);
    }
    queue_put_back(&batch->lane->queue, &later);
    if (batch->items.next != &culprit->link) {
        move_last(&batch->items, &batch->suspects);
    }
    batch->lane->counters->splits++;
    run_as_piece(batch);
}

void batch_retire(struct batch *batch)
{
    if (list_is_empty(&batch->suspects)) {
        batch_free(batch);
        return;
    }
    list_splice(&batch->items, &batch->suspects);
    halve(batch);
}

static void clear_suspects(struct batch *batch)
{
    queue_put_back(&batch->lane->queue, &batch->suspects);
}

/* Smaller batches waste less on each failure. The limit settles where one in four fails. */
static void adapt_size(const struct batch *batch, bool succeeded)
{
    struct lane *lane = batch->lane;
    const uint32_t largest = lane->pipeline->settings->batch_size;
    if (batch->is_piece || batch->aside) {
        return;
    }
    if (succeeded) {
        const uint32_t grown = lane->size_limit + lane->size_limit / 4 + 1;
        lane->size_limit = grown < largest ? grown : largest;
    } else if (batch->count > 1) {
        lane->size_limit = (lane->size_limit + 1) / 2;
    }
}

static void split(struct batch *batch)
{
    adapt_size(batch, false);
    clear_suspects(batch);
    if (batch->culprit != NULL) {
        single_out(batch, batch->culprit->item);
    } else {
        halve(batch);
    }
}

static void fail_all(struct batch *batch, const struct carpool_outcome *outcome)
{
    clear_suspects(batch);
    LIST_EACH (link, &batch->items) {
        item_fail(item_of(link), outcome);
    }
    batch_free(batch);
}

static void pass_on_identified(struct batch *batch)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        struct item *item = batch->entries[i].item;
        list_remove(&item->link);
        item->key_hash = batch->entries[i].key_hash;
        admission_queue_write(batch->lane->pipeline, item);
    }
}

/* Equal reads are fetched once, but each gets a copy. Those past what one answer may hold go round
 * again, so that a crowd at one large row cannot multiply it without bound. */
static void put_back_excess(struct batch *batch)
{
    if (batch->rows.size * batch->lane->pipeline->settings->batch_size <=
        CARPOOL_MAX_ANSWER_BYTES) {
        return;
    }
    struct list excess;
    list_init(&excess);
    size_t bytes = batch->rows.size;
    LIST_EACH (link, &batch->items) {
        const struct entry *entry = &batch->entries[item_of(link)->position];
        if (entry->item == item_of(link)) {
            continue;
        }
        bytes += entry->row_bytes;
        if (bytes > CARPOOL_MAX_ANSWER_BYTES) {
            list_remove(link);
            list_append(&excess, link);
        }
    }
    return_from_flight(batch->lane->pipeline->core, &excess);
    queue_put_back(&batch->lane->queue, &excess);
}

static void note_pace(const struct batch *batch)
{
    struct lane *lane = batch->lane;
    if (list_is_empty(&lane->waiting_calls)) {
        lane->pace = (struct pace){0};
    } else {
        pace_note(&lane->pace, batch->count, lane->admitted_items, lane->pipeline->core->now_us);
    }
}

static void on_done(struct batch *batch)
{
    adapt_size(batch, true);
    if (batch->kind == BATCH_IDENTIFY) {
        pass_on_identified(batch);
    } else {
        batch->lane->answer_bytes = batch->rows.size / batch->count;
        note_pace(batch);
        put_back_excess(batch);
        results_share_out(batch);
        if (batch->kind == BATCH_WRITE) {
            followers_judge_versions(batch);
        }
        LIST_EACH (link, &batch->items) {
            item_answer(item_of(link), item_of(link)->status);
        }
    }
    batch_retire(batch);
}

static void on_fault(struct batch *batch)
{
    if (batch->count > 1) {
        split(batch);
    } else {
        fail_all(batch, &batch->failure);
    }
}

static void on_retryable(struct batch *batch)
{
    if (batch->attempts >= (batch->count > 1 ? ATTEMPTS_BEFORE_SPLIT : MOST_ATTEMPTS)) {
        on_fault(batch);
        return;
    }
    batch->lane->counters->retries++;
    batch->aside = false;
    run_again(batch);
}

static bool set_locked_aside(struct batch *batch)
{
    struct lane *lane = batch->lane;
    bool found = false;
    LIST_EACH (link, &batch->items) {
        struct item *item = item_of(link);
        const struct entry *entry = &batch->entries[item->position];
        if (batch->count == 1 || entry->locked || entry == batch->culprit) {
            list_remove(link);
            list_append(&lane->aside, link);
            item->state = ITEM_ASIDE;
            lane->aside_count++;
            lane->counters->set_aside += !batch->aside;
            found = true;
        }
    }
    return found;
}

static void on_locked(struct batch *batch)
{
    struct lane *lane = batch->lane;
    if (!batch->aside && batch->started_us >= lane->impatient_until_us) {
        lane->impatient_until_us = lane->pipeline->core->now_us + IMPATIENCE_US;
    }
    if (!set_locked_aside(batch)) {
        split(batch);
        return;
    }
    clear_suspects(batch);
    queue_put_back(&lane->queue, &batch->items);
    batch_free(batch);
}

static void on_refused(struct batch *batch)
{
    fail_all(batch, &batch->failure);
}

static void on_unknown(struct batch *batch)
{
    batch->failure.status = CARPOOL_UNKNOWN;
    fail_all(batch, &batch->failure);
}

static const struct {
    void (*follow)(struct batch *batch);
    const char *failure;
} verdicts[] = {
    [VERDICT_DONE] = {on_done, NULL},
    [VERDICT_FAULT] = {on_fault, "an item's fault"},
    [VERDICT_LOCKED] = {on_locked, "locked"},
    [VERDICT_RETRYABLE] = {on_retryable, "retryable"},
    [VERDICT_REFUSED] = {on_refused, "refused"},
    [VERDICT_UNKNOWN] = {on_unknown, "commit unknown"},
};

static void tell_observer(struct batch *batch, enum verdict verdict)
{
    static const char *const operations[] = {
        [BATCH_READ] = "read", [BATCH_WRITE] = "write", [BATCH_IDENTIFY] = "identify"};
    const struct pipeline *pipeline = batch->lane->pipeline;
    struct buffer traces = {0};
    LIST_EACH (link, &batch->items) {
        void *trace = item_of(link)->call->trace;
        if (trace != NULL) {
            buffer_append(&traces, &trace, sizeof trace);
        }
    }
    const struct batch_report report = {
        .pipeline = pipeline->settings->name,
        .operation = operations[batch->kind],
        .runs_plugin = pipeline->schema->kind == SCHEMA_PLUGIN,
        .item_count = batch->count,
        .started_us = batch->started_us,
        .sent_us = batch->sent_us,
        .ended_us = pipeline->core->now_us,
        .failure = verdicts[verdict].failure,
        .sqlstate = batch->failure.sqlstate,
        .traces = (void *const *)traces.data,
        .trace_count = traces.size / sizeof(void *),
    };
    if (report.trace_count > 0) {
        pipeline->core->observer->batch_ended(pipeline->core->observer, &report);
    }
    buffer_free(&traces);
}

static void land(struct batch *batch, enum verdict verdict)
{
    struct lane *lane = batch->lane;
    struct core *core = lane->pipeline->core;
    if (batch->aside) {
        lane->aside_in_flight = false;
    } else {
        lane->in_flight--;
    }
    lane->counters->batches_in_flight--;
    if (batch->kind != BATCH_IDENTIFY && batch->sent_us != 0) {
        histogram_add(&lane->counters->batch_size, batch->count);
        histogram_add(&lane->counters->database_us, (uint64_t)(core->now_us - batch->sent_us));
    }
    if (core->observer != NULL) {
        tell_observer(batch, verdict);
    }
    if (verdict != VERDICT_DONE) {
        return_from_flight(core, &batch->items);
    }
}

void batch_finish(struct batch *batch, enum verdict verdict)
{
    struct lane *lane = batch->lane;
    lane->pipeline->core->batches_in_flight--;
    lane_activate(lane);
    if (batch->kind == BATCH_VERIFY) {
        lane->pipeline->checks_finished++;
        batch_free(batch);
        return;
    }
    land(batch, verdict);
    const bool had_followers = batch->kind == BATCH_WRITE && verdict != VERDICT_DONE &&
                               verdict != VERDICT_UNKNOWN && followers_send_back(batch);
    if (had_followers) {
        batch->culprit = NULL; /* it may have been one of them */
    }
    if (had_followers && verdict == VERDICT_FAULT) {
        run_again(batch);
    } else {
        verdicts[verdict].follow(batch);
    }
}
