#include "server/front/http/exchange.h"

#include <assert.h>

#include "server/core/memory.h"
#include "server/front/http/guard.h"
#include "server/front/http/route.h"
#include "server/ops/metrics.h"

enum {
    /* Being asked this often costs about as much as being suspended once. */
    LINGER_TURNS = 32,
    /* Over all connections. What is small always fits, so large callers cannot starve the rest. */
    BUDGET_BYTES = 256 << 20,
    SMALL_BYTES = 16 << 10,
    /* Beyond the budget, for the metrics alone: they are needed most when it is spent. */
    METRICS_RESERVE_BYTES = 16 << 20,
    KEPT_BYTES = 1 << 10,
    /* libmicrohttpd cannot reply in mid-body, so a refused body is skipped, but only this far. */
    MAX_SKIPPED_BYTES = 4 * CARPOOL_MAX_REQUEST_BYTES,
};

static void enter(struct exchange *exchange, enum phase phase)
{
    struct service *service = exchange->service;
    service->lingering_count -= exchange->phase == PHASE_LINGERING;
    service->lingering_count += phase == PHASE_LINGERING;
    service->owed_count -= exchange->phase >= PHASE_LINGERING;
    service->owed_count += phase >= PHASE_LINGERING;
    service->made_progress = service->made_progress || phase != PHASE_LINGERING;
    exchange->phase = phase;
    exchange->has_advanced = true;
}

static bool fits(const struct service *service, size_t size)
{
    return size <= SMALL_BYTES || service->held_bytes + size <= BUDGET_BYTES;
}

static void hold(struct exchange *exchange, size_t size)
{
    exchange->service->held_bytes += size - exchange->held_bytes;
    exchange->held_bytes = size;
}

/* Keeps only the little that the usual request needs. */
static void recycle(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_BYTES) {
        buffer_free(buffer);
    }
    buffer_clear(buffer);
}

static void drop_body(struct exchange *exchange)
{
    recycle(&exchange->body);
    hold(exchange, 0);
}

static void refuse_for_memory(struct exchange *exchange)
{
    reply_fail(&exchange->reply, CARPOOL_OVERLOADED,
               "too many large requests and answers are under way; not applied, safe to resend");
}

static void refuse_for_size(struct exchange *exchange)
{
    reply_fail(&exchange->reply, CARPOOL_TOO_LARGE, "a body is at most %d MiB; send several",
               CARPOOL_MAX_REQUEST_BYTES >> 20);
}

static void add_header(struct MHD_Response *response, bool applies, const char *name,
                       const char *value)
{
    memory_require(!applies || MHD_add_response_header(response, name, value) == MHD_YES);
}

/* Borrows the reply's body. */
static struct MHD_Response *make_response(const struct reply *reply, bool is_last)
{
    memory_require(!reply->body.failed);
    const bool is_page = reply->file != NULL;
    const struct carpool_text body = is_page ? reply->file->contents : buffer_text(&reply->body);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    memory_require(response != NULL);
    const bool may_pass =
        reply->status == CARPOOL_OVERLOADED || reply->status == CARPOOL_UNAVAILABLE;
    add_header(response, reply->content_type != NULL, "Content-Type", reply->content_type);
    add_header(response, reply->shows_status, "Carpool-Status", carpool_status_name(reply->status));
    add_header(response, reply->code == MHD_HTTP_METHOD_NOT_ALLOWED, "Allow", reply->allow);
    add_header(response, reply->code == MHD_HTTP_UNAUTHORIZED, "WWW-Authenticate",
               "Bearer realm=\"Carpool\"");
    add_header(response, may_pass, "Retry-After", "1");
    add_header(response, is_page, "Content-Security-Policy", PAGE_SECURITY_POLICY);
    add_header(response, is_page, "X-Content-Type-Options", "nosniff");
    add_header(response, is_page, "Cache-Control", "no-cache");
    add_header(response, is_last, "Connection", "close");
    return response;
}

static bool send_reply(struct exchange *exchange)
{
    struct service *service = exchange->service;
    const struct reply *reply = &exchange->reply;
    const bool is_last = service->is_leaving || service->now_ms >= exchange->retire_ms;
    const bool is_shared = reply->code == MHD_HTTP_NO_CONTENT && !is_last;
    struct MHD_Response *response = is_shared ? service->no_content[reply->status] : NULL;
    if (response == NULL) {
        response = make_response(reply, is_last);
    }
    enter(exchange, PHASE_SENDING);
    const bool queued = MHD_queue_response(exchange->connection, reply->code, response) == MHD_YES;
    if (is_shared) {
        service->no_content[reply->status] = response;
    } else {
        MHD_destroy_response(response);
    }
    return queued;
}

static void check_head(struct exchange *exchange, uint64_t body_bytes)
{
    const struct head *head = &exchange->head;
    struct reply *reply = &exchange->reply;
    const char *foreign = guard_check(exchange->service->listener, head);
    if (exchange->lacks_certificate && !route_is_probe(head)) {
        reply_fail(reply, CARPOOL_DENIED, "this server needs a client certificate");
    } else if (foreign != NULL) {
        reply_fail(reply, CARPOOL_DENIED, "%s", foreign);
    } else if (head->repeated_header != NULL) {
        reply_fail(reply, CARPOOL_INVALID, "the %s header is repeated", head->repeated_header);
    } else if (head_has(head, HEADER_TRANSFER_ENCODING) &&
               (!head_is(head, HEADER_TRANSFER_ENCODING, "chunked") ||
                head_has(head, HEADER_CONTENT_LENGTH))) {
        reply_fail(reply, CARPOOL_INVALID,
                   "Transfer-Encoding may only be chunked, and not beside Content-Length");
    } else if (head_has(head, HEADER_CONTENT_ENCODING) &&
               !head_is(head, HEADER_CONTENT_ENCODING, "identity")) {
        reply_refuse(reply, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                     "Content-Encoding is not supported; send the body uncompressed");
    } else if (body_bytes > CARPOOL_MAX_REQUEST_BYTES) {
        refuse_for_size(exchange);
    } else if (!fits(exchange->service, body_bytes)) {
        refuse_for_memory(exchange);
    }
}

/* A reply at this point spares the client its body, and ends the connection. */
static bool take_head(struct exchange *exchange, const char *method, const char *path)
{
    head_read(&exchange->head, exchange->connection, method, path);
    uint64_t body_bytes = 0;
    const bool has_length = head_number(&exchange->head, HEADER_CONTENT_LENGTH, &body_bytes);
    check_head(exchange, body_bytes);
    if (exchange->reply.code != 0) {
        exchange->has_unread_body =
            has_length || head_has(&exchange->head, HEADER_TRANSFER_ENCODING);
        return send_reply(exchange);
    }
    enter(exchange, PHASE_BODY);
    return true;
}

static bool take_upload(struct exchange *exchange, struct carpool_text upload)
{
    exchange->service->made_progress = true;
    exchange->received_bytes += upload.size;
    hold(exchange, 0);
    if (exchange->reply.code != 0) {
        return exchange->received_bytes <= MAX_SKIPPED_BYTES;
    }
    if (exchange->received_bytes > CARPOOL_MAX_REQUEST_BYTES) {
        refuse_for_size(exchange);
        drop_body(exchange);
    } else if (!fits(exchange->service, exchange->received_bytes)) {
        refuse_for_memory(exchange);
        drop_body(exchange);
    } else {
        buffer_append(&exchange->body, upload.data, upload.size);
        memory_require(!exchange->body.failed);
        hold(exchange, exchange->body.size);
    }
    return true;
}

static void submit(struct exchange *exchange)
{
    struct service *service = exchange->service;
    memory_require(!service->scratch.failed);
    struct call *call = call_new(buffer_text(&service->scratch));
    if (!fits(service, call->size_bytes)) {
        call_free(call);
        refuse_for_memory(exchange);
        return;
    }
    call->context = exchange;
    call->credential = credential_of(head_token(&exchange->head));
    exchange->call = call;
    service->held_bytes += call->size_bytes;
    service->call_count++;
    handover_submit(service->handover, call);
}

static void show_readiness(struct exchange *exchange)
{
    if (engine_is_ready(exchange->service->engine)) {
        reply_succeed(&exchange->reply, TEXT_CONTENT_TYPE);
        buffer_append_string(&exchange->reply.body, "ok\n");
    } else {
        reply_fail(&exchange->reply, CARPOOL_UNAVAILABLE, "%s",
                   exchange->service->is_leaving ? "shutting down" : "the database is unreachable");
    }
}

static void show_metrics(struct exchange *exchange)
{
    const struct service *service = exchange->service;
    if (service->held_bytes > BUDGET_BYTES + METRICS_RESERVE_BYTES) {
        refuse_for_memory(exchange);
        return;
    }
    const struct credential credential = credential_of(head_token(&exchange->head));
    switch (metrics_show(service->metrics, service->handover, &credential, &exchange->reply.body)) {
    case METRICS_SHOWN:
        reply_succeed(&exchange->reply, METRICS_CONTENT_TYPE);
        hold(exchange, exchange->reply.body.size);
        break;
    case METRICS_NO_IDENTITY:
        reply_ask_for_token(&exchange->reply, credential.is_given);
        break;
    case METRICS_STOPPED:
        reply_fail(&exchange->reply, CARPOOL_UNAVAILABLE, "shutting down");
        break;
    }
}

/* Leaves the exchange with either a call or a reply. */
static void dispatch(struct exchange *exchange)
{
    struct buffer *record = &exchange->service->scratch;
    const enum destination destination =
        route_request(exchange->service->config, &exchange->head, buffer_text(&exchange->body),
                      record, &exchange->view, &exchange->reply);
    drop_body(exchange);
    if (destination == DESTINATION_ENGINE) {
        submit(exchange);
    } else if (destination == DESTINATION_READINESS) {
        show_readiness(exchange);
    } else if (destination == DESTINATION_METRICS) {
        show_metrics(exchange);
    }
    buffer_clear(record);
}

static bool take_end_of_body(struct exchange *exchange)
{
    if (exchange->reply.code == 0) {
        dispatch(exchange);
    }
    if (exchange->call == NULL) {
        return send_reply(exchange);
    }
    exchange->lingered_turns = 0;
    enter(exchange, PHASE_LINGERING);
    return true;
}

void exchange_begin(struct exchange *exchange)
{
    enter(exchange, PHASE_HEAD);
}

bool exchange_continue(struct exchange *exchange, const char *method, const char *path,
                       struct carpool_text upload)
{
    switch (exchange->phase) {
    case PHASE_HEAD:
        return take_head(exchange, method, path);
    case PHASE_BODY:
        return upload.size > 0 ? take_upload(exchange, upload) : take_end_of_body(exchange);
    case PHASE_LINGERING:
        if (++exchange->lingered_turns >= LINGER_TURNS) {
            MHD_suspend_connection(exchange->connection);
            enter(exchange, PHASE_SUSPENDED);
        }
        return true;
    case PHASE_ANSWERED:
        return send_reply(exchange);
    default:
        return true;
    }
}

void exchange_cancel(struct exchange *exchange)
{
    if (exchange->call != NULL) {
        handover_cancel(exchange->service->handover, exchange->call);
    }
}

void exchange_end(struct exchange *exchange)
{
    if (exchange->call != NULL) {
        exchange_cancel(exchange);
        exchange->call->context = NULL;
        exchange->call = NULL;
    }
    drop_body(exchange);
    recycle(&exchange->reply.body);
    exchange->reply = (struct reply){.body = exchange->reply.body};
    exchange->received_bytes = 0;
    enter(exchange, PHASE_IDLE);
}

void exchange_free(struct exchange *exchange)
{
    exchange_end(exchange);
    buffer_free(&exchange->body);
    buffer_free(&exchange->reply.body);
}

/* With no room for the whole answer a read is refused. A write has happened and must say so. */
static void show_answer(struct exchange *exchange, const struct call *call)
{
    struct service *service = exchange->service;
    call_put_answer(call, &service->scratch);
    memory_require(!service->scratch.failed);
    uint64_t tag = 0;
    struct carpool_answer answer;
    [[maybe_unused]] const bool read = answer_read(buffer_text(&service->scratch), &tag, &answer);
    assert(read);
    reply_show(&exchange->reply, exchange->view, &call->request, &answer);
    if (!fits(service, exchange->reply.body.size)) {
        buffer_free(&exchange->reply.body);
        if (call->request.kind == CARPOOL_UPDATE && answer.outcome.status == CARPOOL_OK) {
            reply_show_statuses(&exchange->reply, exchange->view, &answer);
        } else {
            refuse_for_memory(exchange);
        }
    }
    hold(exchange, exchange->reply.body.size);
    buffer_clear(&service->scratch);
}

void service_collect(struct service *service)
{
    struct call *call = NULL;
    while ((call = handover_collect(service->handover)) != NULL) {
        struct exchange *exchange = call->context;
        service->held_bytes -= call->size_bytes;
        service->call_count--;
        if (exchange != NULL) {
            exchange->call = NULL;
            show_answer(exchange, call);
            if (exchange->phase == PHASE_SUSPENDED) {
                MHD_resume_connection(exchange->connection);
            }
            enter(exchange, PHASE_ANSWERED);
        }
        call_free(call);
    }
}

void service_free(struct service *service)
{
    for (size_t i = 0; i < CARPOOL_STATUS_COUNT; i++) {
        if (service->no_content[i] != NULL) {
            MHD_destroy_response(service->no_content[i]);
        }
    }
    buffer_free(&service->scratch);
}
