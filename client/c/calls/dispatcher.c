#include "client/c/calls/dispatcher.h"

#include "client/c/calls/in_doubt.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/record/record.h"

/* The server knows whether a late write was applied, so its answer is worth a moment's wait. */
#define WRITE_GRACE_NS (500 * NS_PER_MS)
/* A sweep visits every call, so deadlines that fall close together share one. */
#define SWEEP_GAP_NS (4 * NS_PER_MS)

#define NO_MEMORY "the client ran out of memory"

enum {
    DEFAULT_RECONNECT_MS = 5000,
    DEFAULT_MAX_CALLS = 65536,
    DEFAULT_MAX_BYTES = 64 << 20,
    ANSWERS_PER_TURN = 1024,
    /* Ends a call that breaks every connection, or that every server refuses. */
    MAX_RESENDS = 16,
    MAX_RESENDS_TO_SETTLE = 3,
};

static struct pending *call_at(struct list *link)
{
    return CONTAINER_OF(link, struct pending, link);
}

static bool is_numbered_write(const struct dispatcher *dispatcher, const struct pending *call)
{
    return call->kind == CARPOOL_UPDATE && dispatcher->numbering.producer != NULL;
}

/* ---- Answering ---- */

/* The entry is freed first, so that the callback has room to submit. An OFFERED one must stay
 * until the transport has the rest of it. */
static void deliver(struct dispatcher *dispatcher, struct pending *call,
                    const struct carpool_answer *answer)
{
    carpool_callback *callback = call->callback;
    void *context = call->context;
    const bool is_callers = !call->is_own;
    numbering_note_answer(&dispatcher->numbering, call, answer);
    call->callback = NULL;
    if (call->state != PENDING_OFFERED) {
        pending_remove(&dispatcher->table, call);
    }
    dispatcher->pending_count -= is_callers;
    dispatcher->answered_count += is_callers;
    callback(context, answer);
}

static bool may_be_running(const struct pending *call)
{
    return effect_matters(call->effect) &&
           (call->state == PENDING_SENT || call->state == PENDING_OFFERED);
}

/* `outcome` is for a call that certainly had no effect. */
static void fail_with(struct dispatcher *dispatcher, struct pending *call,
                      struct carpool_outcome outcome)
{
    if (may_be_running(call) || call->is_in_doubt ||
        numbering_recalls(&dispatcher->numbering, call)) {
        outcome.status = CARPOOL_UNKNOWN;
    }
    deliver(dispatcher, call, &(struct carpool_answer){.outcome = outcome});
}

static void fail(struct dispatcher *dispatcher, struct pending *call, enum carpool_status status,
                 const char *message)
{
    fail_with(dispatcher, call, outcome_of(status, message));
}

static void fail_all(struct dispatcher *dispatcher, struct list *calls, const char *message)
{
    LIST_EACH (link, calls) {
        fail(dispatcher, call_at(link), CARPOOL_UNAVAILABLE, message);
    }
}

static bool is_all_unknown(struct carpool_results results)
{
    struct carpool_result result = {0};
    while (carpool_results_next(&results, &result) && result.outcome.status == CARPOOL_UNKNOWN) {
    }
    return result.outcome.status == CARPOOL_UNKNOWN;
}

/* The server lost the answer to its COMMIT. A resend settles that, but only the latest write may
 * have one: any other could land on top of a later write to its key. */
static bool resend_to_settle(struct dispatcher *dispatcher, struct pending *call)
{
    if (call->resends >= MAX_RESENDS_TO_SETTLE ||
        (call->tag != dispatcher->last_write && !dispatcher->is_unordered)) {
        return false;
    }
    call->state = PENDING_UNSENT;
    call->is_in_doubt = true;
    call->resends++;
    list_remove(&call->link);
    list_append(&dispatcher->unsent, &call->link);
    return true;
}

static void take_answer(struct dispatcher *dispatcher, uint64_t tag, struct carpool_answer *answer)
{
    struct pending *call = pending_find(&dispatcher->table, tag);
    if (call == NULL || call->state != PENDING_SENT) {
        return;
    }
    /* A whole call is UNAVAILABLE only if the server is shutting down, so try the next one. */
    if (answer->outcome.status == CARPOOL_UNAVAILABLE && call->resends < MAX_RESENDS) {
        call->state = PENDING_REFUSED;
        dispatcher->connection.is_refusing = true;
        return;
    }
    connection_note_answer(&dispatcher->connection);
    if (is_numbered_write(dispatcher, call) && is_all_unknown(answer->results)) {
        numbering_distrust_block(&dispatcher->numbering);
        if (resend_to_settle(dispatcher, call)) {
            return;
        }
    }
    if (call->is_in_doubt) {
        in_doubt_rewrite(answer, &dispatcher->rewritten);
    }
    deliver(dispatcher, call, answer);
}

/* True if it stopped with answers perhaps still waiting. */
static bool receive_answers(struct dispatcher *dispatcher, struct transport *transport)
{
    for (int count = 0; count < ANSWERS_PER_TURN; count++) {
        struct carpool_text record;
        if (!transport->ops->receive(transport, &record)) {
            return false;
        }
        uint64_t tag = 0;
        struct carpool_answer answer;
        if (!answer_read(record, &tag, &answer)) {
            connection_break(&dispatcher->connection, "it sent a broken answer");
            return false;
        }
        take_answer(dispatcher, tag, &answer);
    }
    return true;
}

/* ---- Numbering a producer's writes ---- */

static void take_block(void *context, const struct carpool_answer *answer)
{
    struct dispatcher *dispatcher = context;
    const struct carpool_outcome outcome =
        numbering_take_block(&dispatcher->numbering, answer, dispatcher->now_ns);
    if (outcome.status == CARPOOL_OK) {
        return;
    }
    LIST_EACH (link, &dispatcher->held) {
        if (call_at(link)->unnumbered_count > 0) {
            fail_with(dispatcher, call_at(link), outcome);
        }
    }
}

static void reserve_block(struct dispatcher *dispatcher)
{
    const struct pending_terms terms = {.producer = dispatcher->numbering.producer, .is_own = true};
    const struct carpool_request *request = numbering_ask(&dispatcher->numbering);
    struct pending *call = NULL;
    if (pending_add(&dispatcher->table, request, terms, &call) != CARPOOL_OK) {
        const struct carpool_outcome outcome = outcome_of(CARPOOL_OVERLOADED, NO_MEMORY);
        take_block(dispatcher, &(struct carpool_answer){.outcome = outcome});
        return;
    }
    call->callback = take_block;
    call->context = dispatcher;
    call->deadline_ns = NEVER_NS;
    list_append(&dispatcher->unsent, &call->link);
}

/* False if there are not enough numbers yet. */
static bool release_write(struct dispatcher *dispatcher, struct pending *call)
{
    if (!numbering_has_enough(&dispatcher->numbering, call)) {
        return false;
    }
    if (numbering_apply(&dispatcher->numbering, call)) {
        list_remove(&call->link);
        list_append(&dispatcher->unsent, &call->link);
    } else {
        fail(dispatcher, call, CARPOOL_OVERLOADED, NO_MEMORY);
    }
    return true;
}

/* True if it released any that the client numbered, or left one waiting. */
static bool release_writes(struct dispatcher *dispatcher)
{
    bool uses_numbers = false;
    LIST_EACH (link, &dispatcher->held) {
        uses_numbers |= call_at(link)->unnumbered_count > 0;
        if (!release_write(dispatcher, call_at(link))) {
            break;
        }
    }
    return uses_numbers;
}

static void number_writes(struct dispatcher *dispatcher)
{
    const bool uses_numbers = release_writes(dispatcher);
    const bool is_starved = !list_is_empty(&dispatcher->held);
    if (uses_numbers &&
        numbering_wants_block(&dispatcher->numbering, is_starved, dispatcher->now_ns)) {
        reserve_block(dispatcher);
    }
}

/* ---- Deadlines ---- */

/* Starting them here, and not at submission, takes one reading of the clock for all. */
static void start_deadlines(struct dispatcher *dispatcher)
{
    LIST_EACH (link, &dispatcher->fresh) {
        struct pending *call = call_at(link);
        call->deadline_ns =
            call->timeout_ms == 0 ? NEVER_NS : dispatcher->now_ns + call->timeout_ms * NS_PER_MS;
        dispatcher->sweep_ns = clock_earlier(dispatcher->sweep_ns, call->deadline_ns);
        if (is_numbered_write(dispatcher, call)) {
            list_remove(link);
            list_append(&dispatcher->held, link);
        }
    }
    list_splice(&dispatcher->unsent, &dispatcher->fresh);
}

static void time_out(struct dispatcher *dispatcher, struct pending *call)
{
    fail(dispatcher, call, CARPOOL_TIMEOUT,
         call->state == PENDING_UNSENT ? "the deadline passed before the call could be sent"
                                       : "the deadline passed with no answer from carpoold");
}

/* Returns when the first of those that remain will expire. */
static int64_t expire_calls(struct dispatcher *dispatcher, struct list *calls)
{
    int64_t first_ns = NEVER_NS;
    LIST_EACH (link, calls) {
        struct pending *call = call_at(link);
        if (call->deadline_ns == NEVER_NS || call->callback == NULL) {
            continue;
        }
        const int64_t expiry_ns = call->deadline_ns + (may_be_running(call) ? WRITE_GRACE_NS : 0);
        if (expiry_ns <= dispatcher->now_ns) {
            time_out(dispatcher, call);
        } else {
            first_ns = clock_earlier(first_ns, expiry_ns);
        }
    }
    return first_ns;
}

static void sweep(struct dispatcher *dispatcher)
{
    int64_t first_ns = expire_calls(dispatcher, &dispatcher->sent);
    first_ns = clock_earlier(first_ns, expire_calls(dispatcher, &dispatcher->unsent));
    first_ns = clock_earlier(first_ns, expire_calls(dispatcher, &dispatcher->held));
    const int64_t soonest_ns = dispatcher->now_ns + SWEEP_GAP_NS;
    dispatcher->sweep_ns = first_ns > soonest_ns ? first_ns : soonest_ns;
}

/* ---- Losing a server ---- */

/* A record that the closed transport had taken only in part never reached the server. */
static void withdraw_offer(struct dispatcher *dispatcher)
{
    if (list_is_empty(&dispatcher->unsent)) {
        return;
    }
    struct pending *call = call_at(dispatcher->unsent.next);
    call->state = PENDING_UNSENT;
    if (call->callback == NULL) {
        pending_remove(&dispatcher->table, call);
    }
}

/* Puts the calls that are safe to repeat back at the front of the queue, in their order. */
static void requeue_sent(struct dispatcher *dispatcher, bool was_broken)
{
    LIST_EACH (link, &dispatcher->sent) {
        struct pending *call = call_at(link);
        call->is_in_doubt |= may_be_running(call);
        if ((call->is_in_doubt && call->effect == EFFECT_EVERY_TIME) ||
            call->resends == MAX_RESENDS) {
            fail(dispatcher, call, CARPOOL_UNAVAILABLE, dispatcher->connection.error);
        } else {
            call->resends += was_broken || call->state == PENDING_REFUSED;
            call->state = PENDING_UNSENT;
        }
    }
    list_splice(&dispatcher->sent, &dispatcher->unsent);
    list_splice(&dispatcher->unsent, &dispatcher->sent);
}

static void hang_up(struct dispatcher *dispatcher)
{
    const bool was_broken = connection_is_broken(&dispatcher->connection);
    const bool will_retry = connection_hang_up(&dispatcher->connection, dispatcher->now_ns);
    withdraw_offer(dispatcher);
    requeue_sent(dispatcher, was_broken);
    if (!will_retry) {
        fail_all(dispatcher, &dispatcher->unsent, dispatcher->connection.error);
    }
}

/* Watching a job does not count: it can take many seconds, and the next server can answer it. */
static bool awaits_answers(const struct dispatcher *dispatcher)
{
    LIST_EACH (link, &dispatcher->sent) {
        if (call_at(link)->state == PENDING_SENT && call_at(link)->kind != CARPOOL_WATCH_JOB) {
            return true;
        }
    }
    return false;
}

/* All answers from a server are awaited before connecting to the next, or a later write to a key
 * could overtake an earlier one. */
static bool is_done_with_server(const struct dispatcher *dispatcher)
{
    return connection_is_broken(&dispatcher->connection) ||
           (connection_is_ending(&dispatcher->connection) && !awaits_answers(dispatcher));
}

/* ---- Sending ---- */

/* False if the transport is full. */
static bool send_call(struct dispatcher *dispatcher, struct transport *transport,
                      struct pending *call)
{
    if (call->state == PENDING_UNSENT && call->deadline_ns != NEVER_NS) {
        const int64_t left_ms = clock_ms_until(call->deadline_ns, dispatcher->now_ns);
        if (left_ms == 0) {
            time_out(dispatcher, call);
            return true;
        }
        pending_set_timeout(&dispatcher->table, call, (uint32_t)left_ms);
    }
    if (!transport->ops->send(transport, buffer_text(&call->record))) {
        call->state = transport_takes_records(transport) ? PENDING_OFFERED : PENDING_UNSENT;
        return false;
    }
    if (call->callback == NULL) {
        pending_remove(&dispatcher->table, call);
        return true;
    }
    call->state = PENDING_SENT;
    list_remove(&call->link);
    list_append(&dispatcher->sent, &call->link);
    return true;
}

static void send_calls(struct dispatcher *dispatcher)
{
    struct client_connection *connection = &dispatcher->connection;
    if (!connection_dial(connection, dispatcher->now_ns)) {
        hang_up(dispatcher);
    }
    if (!connection_may_send(connection)) {
        return;
    }
    struct transport *transport = connection->transport;
    LIST_EACH (link, &dispatcher->unsent) {
        if (!transport_takes_records(transport) ||
            !send_call(dispatcher, transport, call_at(link))) {
            break;
        }
    }
    transport->ops->flush(transport);
}

/* ---- The interface ---- */

bool dispatcher_open(struct dispatcher *dispatcher, const struct carpool_options *options,
                     struct poller *poller)
{
    const uint32_t reconnect_ms = options->reconnect_ms ?: DEFAULT_RECONNECT_MS;
    *dispatcher = (struct dispatcher){
        .connection = {.poller = poller, .patience_ns = reconnect_ms * NS_PER_MS},
        .sweep_ns = NEVER_NS,
    };
    pending_table_init(&dispatcher->table, options->max_calls ?: DEFAULT_MAX_CALLS,
                       options->max_bytes ?: DEFAULT_MAX_BYTES);
    list_init(&dispatcher->fresh);
    list_init(&dispatcher->held);
    list_init(&dispatcher->unsent);
    list_init(&dispatcher->sent);
    return numbering_open(&dispatcher->numbering, options) &&
           address_choose(&dispatcher->connection.address, options);
}

void dispatcher_close(struct dispatcher *dispatcher)
{
    connection_hang_up(&dispatcher->connection, dispatcher->now_ns);
    withdraw_offer(dispatcher);
    list_splice(&dispatcher->sent, &dispatcher->unsent);
    list_splice(&dispatcher->sent, &dispatcher->held);
    list_splice(&dispatcher->sent, &dispatcher->fresh);
    fail_all(dispatcher, &dispatcher->sent, "the client was closed");
    pending_table_free(&dispatcher->table);
    numbering_close(&dispatcher->numbering);
    buffer_free(&dispatcher->rewritten);
    address_free(&dispatcher->connection.address);
}

enum carpool_status dispatcher_add(struct dispatcher *dispatcher,
                                   const struct carpool_request *request, uint32_t timeout_ms,
                                   carpool_callback *callback, void *context)
{
    struct pending *call = NULL;
    const struct pending_terms terms = {.timeout_ms = timeout_ms,
                                        .producer = dispatcher->numbering.producer};
    const enum carpool_status status = pending_add(&dispatcher->table, request, terms, &call);
    if (status == CARPOOL_OK) {
        call->callback = callback;
        call->context = context;
        list_append(&dispatcher->fresh, &call->link);
        dispatcher->pending_count++;
        dispatcher->last_write = call->kind == CARPOOL_UPDATE ? call->tag : dispatcher->last_write;
    }
    return status;
}

void dispatcher_turn(struct dispatcher *dispatcher)
{
    struct transport *transport = dispatcher->connection.transport;
    dispatcher->has_more_answers = transport != NULL && receive_answers(dispatcher, transport);
    dispatcher->now_ns = clock_now_ns();
    connection_review(&dispatcher->connection, dispatcher->now_ns);
    /* Hang up only once all answers that have arrived are read, or their calls would fail. */
    if (!dispatcher->has_more_answers && is_done_with_server(dispatcher)) {
        hang_up(dispatcher);
    }
    if (dispatcher->sweep_ns <= dispatcher->now_ns) {
        sweep(dispatcher);
    }
    start_deadlines(dispatcher);
    number_writes(dispatcher);
    if (!list_is_empty(&dispatcher->unsent)) {
        send_calls(dispatcher);
    }
}

bool dispatcher_may_sleep(struct dispatcher *dispatcher)
{
    struct transport *transport = dispatcher->connection.transport;
    if (dispatcher->has_more_answers || !list_is_empty(&dispatcher->fresh) ||
        is_done_with_server(dispatcher) ||
        (!list_is_empty(&dispatcher->held) && !dispatcher->numbering.is_asking)) {
        return false;
    }
    return transport == NULL || transport->ops->may_sleep(transport);
}

int64_t dispatcher_due_ns(const struct dispatcher *dispatcher)
{
    if (list_is_empty(&dispatcher->unsent) && list_is_empty(&dispatcher->sent)) {
        return NEVER_NS;
    }
    return clock_earlier(dispatcher->sweep_ns, connection_due_ns(&dispatcher->connection));
}
