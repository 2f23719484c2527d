#include "client/c/courier.h"

#include "client/c/clock.h"
#include "client/c/doubt.h"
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

static bool is_producers(const struct courier *courier, const struct pending *call)
{
    return call->kind == CARPOOL_UPDATE && courier->numbering.producer != NULL;
}

/* ---- Answering ---- */

/* The entry is freed first, so that the callback has room to submit. An OFFERED one must stay
 * until the transport has the rest of it. */
static void deliver(struct courier *courier, struct pending *call,
                    const struct carpool_answer *answer)
{
    carpool_callback *callback = call->callback;
    void *context = call->context;
    const bool is_callers = !call->is_own;
    numbering_note_answer(&courier->numbering, call, answer);
    call->callback = NULL;
    if (call->state != PENDING_OFFERED) {
        pending_remove(&courier->table, call);
    }
    courier->pending_count -= is_callers;
    courier->answered_count += is_callers;
    callback(context, answer);
}

static bool may_be_running(const struct pending *call)
{
    return effect_matters(call->effect) &&
           (call->state == PENDING_SENT || call->state == PENDING_OFFERED);
}

/* `outcome` is for a call that certainly had no effect. */
static void fail_with(struct courier *courier, struct pending *call, struct carpool_outcome outcome)
{
    if (may_be_running(call) || call->is_in_doubt || numbering_recalls(&courier->numbering, call)) {
        outcome.status = CARPOOL_UNKNOWN;
    }
    deliver(courier, call, &(struct carpool_answer){.outcome = outcome});
}

static void fail(struct courier *courier, struct pending *call, enum carpool_status status,
                 const char *message)
{
    fail_with(courier, call, outcome_of(status, message));
}

static void fail_all(struct courier *courier, struct list *calls, const char *message)
{
    LIST_EACH (link, calls) {
        fail(courier, call_at(link), CARPOOL_UNAVAILABLE, message);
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
static bool resend_to_settle(struct courier *courier, struct pending *call)
{
    if (call->resends >= MAX_RESENDS_TO_SETTLE ||
        (call->tag != courier->last_write && !courier->is_unordered)) {
        return false;
    }
    call->state = PENDING_UNSENT;
    call->is_in_doubt = true;
    call->resends++;
    list_remove(&call->link);
    list_append(&courier->unsent, &call->link);
    return true;
}

static void take_answer(struct courier *courier, uint64_t tag, struct carpool_answer *answer)
{
    struct pending *call = pending_find(&courier->table, tag);
    if (call == NULL || call->state != PENDING_SENT) {
        return;
    }
    /* Only a server that is shutting down refuses a whole call so. */
    if (answer->outcome.status == CARPOOL_UNAVAILABLE && call->resends < MAX_RESENDS) {
        call->state = PENDING_REFUSED;
        courier->connection.is_refusing = true;
        return;
    }
    connection_note_answer(&courier->connection);
    if (is_producers(courier, call) && is_all_unknown(answer->results)) {
        numbering_distrust_block(&courier->numbering);
        if (resend_to_settle(courier, call)) {
            return;
        }
    }
    if (call->is_in_doubt) {
        doubt_apply(answer, &courier->rewritten);
    }
    deliver(courier, call, answer);
}

/* True if it stopped with answers perhaps still waiting. */
static bool receive_answers(struct courier *courier, struct transport *transport)
{
    for (int count = 0; count < ANSWERS_PER_TURN; count++) {
        struct carpool_text record;
        if (!transport->ops->receive(transport, &record)) {
            return false;
        }
        uint64_t tag = 0;
        struct carpool_answer answer;
        if (!answer_read(record, &tag, &answer)) {
            connection_break(&courier->connection, "it sent a broken answer");
            return false;
        }
        take_answer(courier, tag, &answer);
    }
    return true;
}

/* ---- Numbering a producer's writes ---- */

static void take_block(void *context, const struct carpool_answer *answer)
{
    struct courier *courier = context;
    const struct carpool_outcome outcome =
        numbering_take_block(&courier->numbering, answer, courier->now_ns);
    if (outcome.status == CARPOOL_OK) {
        return;
    }
    LIST_EACH (link, &courier->held) {
        if (call_at(link)->unnumbered_count > 0) {
            fail_with(courier, call_at(link), outcome);
        }
    }
}

static void reserve_block(struct courier *courier)
{
    const struct pending_terms terms = {.producer = courier->numbering.producer, .is_own = true};
    const struct carpool_request *request = numbering_ask(&courier->numbering);
    struct pending *call = NULL;
    if (pending_add(&courier->table, request, terms, &call) != CARPOOL_OK) {
        const struct carpool_outcome outcome = outcome_of(CARPOOL_OVERLOADED, NO_MEMORY);
        take_block(courier, &(struct carpool_answer){.outcome = outcome});
        return;
    }
    call->callback = take_block;
    call->context = courier;
    call->deadline_ns = NEVER_NS;
    list_append(&courier->unsent, &call->link);
}

/* False if there are not enough numbers yet. */
static bool release_write(struct courier *courier, struct pending *call)
{
    if (!numbering_has_enough(&courier->numbering, call)) {
        return false;
    }
    if (numbering_apply(&courier->numbering, call)) {
        list_remove(&call->link);
        list_append(&courier->unsent, &call->link);
    } else {
        fail(courier, call, CARPOOL_OVERLOADED, NO_MEMORY);
    }
    return true;
}

/* True if it released any that the client numbered, or left one waiting. */
static bool release_writes(struct courier *courier)
{
    bool uses_numbers = false;
    LIST_EACH (link, &courier->held) {
        uses_numbers |= call_at(link)->unnumbered_count > 0;
        if (!release_write(courier, call_at(link))) {
            break;
        }
    }
    return uses_numbers;
}

static void number_writes(struct courier *courier)
{
    const bool uses_numbers = release_writes(courier);
    const bool is_starved = !list_is_empty(&courier->held);
    if (uses_numbers && numbering_wants_block(&courier->numbering, is_starved, courier->now_ns)) {
        reserve_block(courier);
    }
}

/* ---- Deadlines ---- */

/* Starting them here, and not at submission, takes one reading of the clock for all. */
static void start_deadlines(struct courier *courier)
{
    LIST_EACH (link, &courier->fresh) {
        struct pending *call = call_at(link);
        call->deadline_ns =
            call->timeout_ms == 0 ? NEVER_NS : courier->now_ns + call->timeout_ms * NS_PER_MS;
        courier->sweep_ns = clock_earlier(courier->sweep_ns, call->deadline_ns);
        if (is_producers(courier, call)) {
            list_remove(link);
            list_append(&courier->held, link);
        }
    }
    list_splice(&courier->unsent, &courier->fresh);
}

static void time_out(struct courier *courier, struct pending *call)
{
    fail(courier, call, CARPOOL_TIMEOUT,
         call->state == PENDING_UNSENT ? "the deadline passed before the call could be sent"
                                       : "the deadline passed with no answer from carpoold");
}

/* Returns when the first of those that remain will expire. */
static int64_t expire_calls(struct courier *courier, struct list *calls)
{
    int64_t first_ns = NEVER_NS;
    LIST_EACH (link, calls) {
        struct pending *call = call_at(link);
        if (call->deadline_ns == NEVER_NS || call->callback == NULL) {
            continue;
        }
        const int64_t expiry_ns = call->deadline_ns + (may_be_running(call) ? WRITE_GRACE_NS : 0);
        if (expiry_ns <= courier->now_ns) {
            time_out(courier, call);
        } else {
            first_ns = clock_earlier(first_ns, expiry_ns);
        }
    }
    return first_ns;
}

static void sweep(struct courier *courier)
{
    int64_t first_ns = expire_calls(courier, &courier->sent);
    first_ns = clock_earlier(first_ns, expire_calls(courier, &courier->unsent));
    first_ns = clock_earlier(first_ns, expire_calls(courier, &courier->held));
    const int64_t soonest_ns = courier->now_ns + SWEEP_GAP_NS;
    courier->sweep_ns = first_ns > soonest_ns ? first_ns : soonest_ns;
}

/* ---- Losing a server ---- */

/* What the transport had taken only in part died with it. */
static void withdraw_offer(struct courier *courier)
{
    if (list_is_empty(&courier->unsent)) {
        return;
    }
    struct pending *call = call_at(courier->unsent.next);
    call->state = PENDING_UNSENT;
    if (call->callback == NULL) {
        pending_remove(&courier->table, call);
    }
}

/* Puts the calls that are safe to repeat back at the front of the queue, in their order. */
static void requeue_sent(struct courier *courier, bool was_broken)
{
    LIST_EACH (link, &courier->sent) {
        struct pending *call = call_at(link);
        call->is_in_doubt |= may_be_running(call);
        if ((call->is_in_doubt && call->effect == EFFECT_EVERY_TIME) ||
            call->resends == MAX_RESENDS) {
            fail(courier, call, CARPOOL_UNAVAILABLE, courier->connection.error);
        } else {
            call->resends += was_broken || call->state == PENDING_REFUSED;
            call->state = PENDING_UNSENT;
        }
    }
    list_splice(&courier->sent, &courier->unsent);
    list_splice(&courier->unsent, &courier->sent);
}

static void hang_up(struct courier *courier)
{
    const bool was_broken = connection_is_broken(&courier->connection);
    const bool has_hope = connection_hang_up(&courier->connection, courier->now_ns);
    withdraw_offer(courier);
    requeue_sent(courier, was_broken);
    if (!has_hope) {
        fail_all(courier, &courier->unsent, courier->connection.error);
    }
}

/* A watch can take many seconds, and the next server answers it as well. */
static bool awaits_answers(const struct courier *courier)
{
    LIST_EACH (link, &courier->sent) {
        if (call_at(link)->state == PENDING_SENT && call_at(link)->kind != CARPOOL_WATCH_JOB) {
            return true;
        }
    }
    return false;
}

/* A server is heard out before the next is dialled, or a later write to a key could
 * overtake an earlier one. */
static bool is_done_with_server(const struct courier *courier)
{
    return connection_is_broken(&courier->connection) ||
           (connection_is_ending(&courier->connection) && !awaits_answers(courier));
}

/* ---- Sending ---- */

/* False if the transport is full. */
static bool send_call(struct courier *courier, struct transport *transport, struct pending *call)
{
    if (call->state == PENDING_UNSENT && call->deadline_ns != NEVER_NS) {
        const int64_t left_ms = clock_ms_until(call->deadline_ns, courier->now_ns);
        if (left_ms == 0) {
            time_out(courier, call);
            return true;
        }
        pending_set_timeout(&courier->table, call, (uint32_t)left_ms);
    }
    if (!transport->ops->send(transport, buffer_text(&call->record))) {
        call->state = transport_takes_records(transport) ? PENDING_OFFERED : PENDING_UNSENT;
        return false;
    }
    if (call->callback == NULL) {
        pending_remove(&courier->table, call);
        return true;
    }
    call->state = PENDING_SENT;
    list_remove(&call->link);
    list_append(&courier->sent, &call->link);
    return true;
}

static void send_calls(struct courier *courier)
{
    struct connection *connection = &courier->connection;
    if (!connection_dial(connection, courier->now_ns)) {
        hang_up(courier);
    }
    if (!connection_may_send(connection)) {
        return;
    }
    struct transport *transport = connection->transport;
    LIST_EACH (link, &courier->unsent) {
        if (!transport_takes_records(transport) || !send_call(courier, transport, call_at(link))) {
            break;
        }
    }
    transport->ops->flush(transport);
}

/* ---- The interface ---- */

bool courier_open(struct courier *courier, const struct carpool_options *options,
                  struct watch *watch)
{
    const uint32_t reconnect_ms = options->reconnect_ms ?: DEFAULT_RECONNECT_MS;
    *courier = (struct courier){
        .connection = {.watch = watch, .patience_ns = reconnect_ms * NS_PER_MS},
        .sweep_ns = NEVER_NS,
    };
    pending_table_init(&courier->table, options->max_calls ?: DEFAULT_MAX_CALLS,
                       options->max_bytes ?: DEFAULT_MAX_BYTES);
    list_init(&courier->fresh);
    list_init(&courier->held);
    list_init(&courier->unsent);
    list_init(&courier->sent);
    return numbering_open(&courier->numbering, options) &&
           address_choose(&courier->connection.address, options);
}

void courier_close(struct courier *courier)
{
    connection_hang_up(&courier->connection, courier->now_ns);
    withdraw_offer(courier);
    list_splice(&courier->sent, &courier->unsent);
    list_splice(&courier->sent, &courier->held);
    list_splice(&courier->sent, &courier->fresh);
    fail_all(courier, &courier->sent, "the client was closed");
    pending_table_free(&courier->table);
    numbering_close(&courier->numbering);
    buffer_free(&courier->rewritten);
    address_free(&courier->connection.address);
}

enum carpool_status courier_add(struct courier *courier, const struct carpool_request *request,
                                uint32_t timeout_ms, carpool_callback *callback, void *context)
{
    struct pending *call = NULL;
    const struct pending_terms terms = {.timeout_ms = timeout_ms,
                                        .producer = courier->numbering.producer};
    const enum carpool_status status = pending_add(&courier->table, request, terms, &call);
    if (status == CARPOOL_OK) {
        call->callback = callback;
        call->context = context;
        list_append(&courier->fresh, &call->link);
        courier->pending_count++;
        courier->last_write = call->kind == CARPOOL_UPDATE ? call->tag : courier->last_write;
    }
    return status;
}

void courier_turn(struct courier *courier)
{
    struct transport *transport = courier->connection.transport;
    courier->has_more_answers = transport != NULL && receive_answers(courier, transport);
    courier->now_ns = clock_now_ns();
    connection_review(&courier->connection, courier->now_ns);
    /* An answer that has already arrived beats any verdict of ours. */
    if (!courier->has_more_answers && is_done_with_server(courier)) {
        hang_up(courier);
    }
    if (courier->sweep_ns <= courier->now_ns) {
        sweep(courier);
    }
    start_deadlines(courier);
    number_writes(courier);
    if (!list_is_empty(&courier->unsent)) {
        send_calls(courier);
    }
}

bool courier_may_sleep(struct courier *courier)
{
    struct transport *transport = courier->connection.transport;
    if (courier->has_more_answers || !list_is_empty(&courier->fresh) ||
        is_done_with_server(courier) ||
        (!list_is_empty(&courier->held) && !courier->numbering.is_asking)) {
        return false;
    }
    return transport == NULL || transport->ops->may_sleep(transport);
}

int64_t courier_due_ns(const struct courier *courier)
{
    if (list_is_empty(&courier->unsent) && list_is_empty(&courier->sent)) {
        return NEVER_NS;
    }
    return clock_earlier(courier->sweep_ns, connection_due_ns(&courier->connection));
}
