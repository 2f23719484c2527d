#include "server/front/http/exchange.h"

#include "server/base/memory.h"
#include "server/front/bearer.h"
#include "server/front/http/reply/recycle.h"
#include "server/front/http/request/guard.h"
#include "server/front/http/request/route.h"
#include "server/front/local_users.h"
#include "server/ops/metrics.h"

enum {
    /* Beyond a full quota, for the metrics alone: that is when they are needed most. */
    METRICS_RESERVE_BYTES = 16 << 20,
};

static void enter(struct exchange *exchange, enum phase phase)
{
    struct http_service *service = exchange->service;
    service->sending_count -= exchange->phase == PHASE_SENDING;
    service->sending_count += phase == PHASE_SENDING;
    exchange->phase = phase;
    exchange->since_ms = service->now_ms;
}

/* A body or a reply: there is only one at a time. */
static void hold(struct exchange *exchange, size_t size)
{
    exchange->service->metrics_bytes -= exchange->metrics_bytes;
    exchange->metrics_bytes = 0;
    session_hold(&exchange->session, 0, size);
}

static void drop_body(struct exchange *exchange)
{
    recycle(&exchange->parser.body);
    hold(exchange, 0);
}

static void refuse_for_memory(struct exchange *exchange)
{
    reply_fail(&exchange->reply, CARPOOL_OVERLOADED, "%s", session_refusal().message.data);
}

static void begin_sending(struct exchange *exchange)
{
    const struct http_service *service = exchange->service;
    const struct head *head = &exchange->parser.head;
    exchange->is_last = exchange->is_last || head->is_last || service->is_leaving ||
                        service->now_ms >= exchange->retire_ms;
    output_put_reply(&exchange->output, &exchange->reply, head, exchange->is_last);
    enter(exchange, PHASE_SENDING);
}

/* The functions that check a request are false once they have put a refusal in the reply. */
static bool check_body_size(struct exchange *exchange, uint64_t size)
{
    hold(exchange, 0);
    if (size > CARPOOL_MAX_REQUEST_BYTES) {
        reply_fail(&exchange->reply, CARPOOL_TOO_LARGE, "a body is at most %d MiB; send several",
                   CARPOOL_MAX_REQUEST_BYTES >> 20);
    } else if (!session_has_room(&exchange->session, size)) {
        refuse_for_memory(exchange);
    }
    hold(exchange, exchange->parser.body.size);
    return exchange->reply.code == CODE_NONE;
}

static bool is_open_to_all_users(const struct head *head)
{
    return route_is_probe(head) || strcmp(head->path, METRICS_PATH) == 0;
}

static bool check_head(struct exchange *exchange)
{
    const struct head *head = &exchange->parser.head;
    struct reply *reply = &exchange->reply;
    const char *foreign = guard_check(exchange->service->listener, head);
    if (exchange->lacks_certificate && !route_is_probe(head)) {
        reply_fail(reply, CARPOOL_DENIED, "this server needs a client certificate");
    } else if (exchange->is_other_user && !is_open_to_all_users(head)) {
        reply_fail(reply, CARPOOL_DENIED, "%.*s", TEXT_ARGS(local_users_denial().message));
    } else if (foreign != NULL) {
        reply_fail(reply, CARPOOL_DENIED, "%s", foreign);
    } else if (head->repeated_header != NULL) {
        reply_fail(reply, CARPOOL_INVALID, "the %s header is repeated", head->repeated_header);
    } else if (head_has(head, HEADER_CONTENT_ENCODING) &&
               !head_is(head, HEADER_CONTENT_ENCODING, "identity")) {
        reply_refuse(reply, CODE_WRONG_MEDIA_TYPE,
                     "Content-Encoding is not supported; send the body uncompressed");
    }
    return reply->code == CODE_NONE &&
           check_body_size(exchange, parser_awaited_bytes(&exchange->parser));
}

static struct credential credential_in(const struct exchange *exchange)
{
    return bearer_credential(exchange->parser.head.headers[HEADER_AUTHORIZATION]);
}

static void submit(struct exchange *exchange)
{
    struct http_service *service = exchange->service;
    memory_require(!service->scratch.failed);
    struct call *call = call_new(buffer_text(&service->scratch));
    if (!session_admit(&exchange->session, call)) {
        reply_show(&exchange->reply, exchange->view, call);
        call_free(call);
        return;
    }
    call->context = exchange;
    call->credential = credential_in(exchange);
    exchange->call = call;
    service->call_count++;
    handover_submit(service->handover, call);
    enter(exchange, PHASE_CALLING);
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
    struct http_service *service = exchange->service;
    if (quota_used_bytes(&service->quota) >= QUOTA_FULL_BYTES &&
        service->metrics_bytes >= METRICS_RESERVE_BYTES) {
        refuse_for_memory(exchange);
        return;
    }
    const struct credential credential = credential_in(exchange);
    switch (metrics_show(service->metrics, service->handover, &credential, &exchange->reply.body)) {
    case METRICS_SHOWN:
        reply_succeed(&exchange->reply, METRICS_CONTENT_TYPE);
        hold(exchange, exchange->reply.body.size);
        exchange->metrics_bytes = exchange->reply.body.size;
        service->metrics_bytes += exchange->metrics_bytes;
        break;
    case METRICS_NO_IDENTITY:
        reply_ask_for_token(&exchange->reply, credential.is_given);
        break;
    case METRICS_STOPPED:
        reply_fail(&exchange->reply, CARPOOL_UNAVAILABLE, "shutting down");
        break;
    }
}

static void dispatch(struct exchange *exchange)
{
    struct buffer *record = &exchange->service->scratch;
    struct request_draft draft = {
        .config = exchange->service->config,
        .head = &exchange->parser.head,
        .body = buffer_text(&exchange->parser.body),
        .record = record,
        .reply = &exchange->reply,
    };
    const enum destination destination = route_request(&draft);
    exchange->view = draft.view;
    drop_body(exchange);
    if (destination == DESTINATION_ENGINE) {
        submit(exchange);
    } else if (destination == DESTINATION_READINESS) {
        show_readiness(exchange);
    } else if (destination == DESTINATION_METRICS) {
        show_metrics(exchange);
    }
    buffer_clear(record);
    if (exchange->call == NULL) {
        begin_sending(exchange);
    }
}

/* With the rest of the request unread, there is no telling where the next would begin. */
static void refuse_midway(struct exchange *exchange)
{
    drop_body(exchange);
    exchange->is_last = true;
    begin_sending(exchange);
}

void exchange_open(struct exchange *exchange, struct http_service *service, int64_t retire_ms)
{
    *exchange = (struct exchange){.service = service, .retire_ms = retire_ms};
    session_init(&exchange->session, &service->quota);
    parser_reset(&exchange->parser);
    enter(exchange, PHASE_IDLE);
}

void exchange_take(struct exchange *exchange, struct carpool_text *input)
{
    struct request_parser *parser = &exchange->parser;
    enum parsed parsed = parser_take(parser, input, &exchange->reply);
    const bool has_new_head = parsed == PARSED_HEAD;
    if (has_new_head) {
        parsed = check_head(exchange) ? parser_take(parser, input, &exchange->reply) : PARSED_FAULT;
    }
    if (parsed == PARSED_FAULT || !check_body_size(exchange, parser->body.size)) {
        refuse_midway(exchange);
    } else if (parsed == PARSED_REQUEST) {
        dispatch(exchange);
    } else if (has_new_head && parser->head.wants_continue) {
        output_put_continue(&exchange->output);
        enter(exchange, PHASE_RECEIVING);
    } else if (has_new_head || (exchange->phase == PHASE_IDLE && parser->has_target)) {
        enter(exchange, PHASE_RECEIVING);
    }
}

void exchange_sent(struct exchange *exchange, size_t size)
{
    output_advance(&exchange->output, size);
    if (exchange->phase == PHASE_SENDING && exchange->output.unsent.size == 0) {
        hold(exchange, 0);
        recycle(&exchange->reply.body);
        exchange->reply = (struct reply){.body = exchange->reply.body};
        parser_reset(&exchange->parser);
        enter(exchange, exchange->is_last ? PHASE_OVER : PHASE_IDLE);
    }
}

void exchange_cancel(struct exchange *exchange)
{
    handover_cancel(exchange->service->handover, exchange->call);
}

void exchange_close(struct exchange *exchange)
{
    if (exchange->call != NULL) {
        exchange_cancel(exchange);
        exchange->call->context = NULL;
        session_remove(&exchange->session, exchange->call);
        session_add(&exchange->service->gone, exchange->call);
    }
    hold(exchange, 0);
    enter(exchange, PHASE_OVER);
    parser_free(&exchange->parser);
    buffer_free(&exchange->reply.body);
    buffer_free(&exchange->output.buffer);
}

/* JSON can be several times the size of the rows, so it is the body that is judged. */
static void show_answer(struct exchange *exchange, struct call *call)
{
    struct reply *reply = &exchange->reply;
    reply_show(reply, exchange->view, call);
    if (!session_may_keep_answer(&exchange->session, call, reply->body.size)) {
        buffer_free(&reply->body);
        session_shrink_answer(call);
        reply_show(reply, exchange->view, call);
    }
    hold(exchange, reply->body.size);
}

struct exchange *service_collect(struct http_service *service)
{
    struct exchange *exchange = NULL;
    struct call *call = NULL;
    while (exchange == NULL && (call = handover_collect(service->handover)) != NULL) {
        exchange = call->context;
        session_remove(exchange != NULL ? &exchange->session : &service->gone, call);
        service->call_count--;
        if (exchange != NULL) {
            exchange->call = NULL;
            show_answer(exchange, call);
            begin_sending(exchange);
        }
        call_free(call);
    }
    return exchange;
}
