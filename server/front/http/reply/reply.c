#include "server/front/http/reply/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/base/text.h"
#include "proto/json/write.h"
#include "server/front/bearer.h"
#include "server/front/http/reply/openapi.h"

#define HTTP_CODE(name, code, ...) CODE_##code,
static const enum code http_codes[] = {CARPOOL_STATUSES(HTTP_CODE)};

enum {
    DETAIL_BYTES = 400,
};

static enum code code_of(const struct carpool_outcome *outcome)
{
    return bearer_is_wanted(outcome) ? CODE_UNAUTHORIZED : http_codes[outcome->status];
}

static void begin(struct reply *reply, enum code code, const char *content_type)
{
    reply->code = code;
    reply->content_type = content_type;
}

void reply_succeed(struct reply *reply, const char *content_type)
{
    begin(reply, CODE_OK, content_type);
}

/* Leaves the object open for more members. */
static void begin_problem(struct reply *reply, enum code code,
                          const struct carpool_outcome *outcome)
{
    struct buffer *out = &reply->body;
    begin(reply, code, PROBLEM_CONTENT_TYPE);
    reply->status = outcome->status;
    reply->shows_status = true;
    buffer_clear(out);
    buffer_printf(out, "{\"title\":\"%s\",\"status\":%u,\"code\":\"%s\"", code_reason(code), code,
                  carpool_status_name(outcome->status));
    const struct carpool_text meaning = text_of(carpool_status_meaning(outcome->status));
    json_put_optional_member(out, "detail", outcome->message.size > 0 ? outcome->message : meaning);
    json_put_optional_member(out, "field", outcome->field);
    json_put_optional_member(out, "sqlstate", outcome->sqlstate);
}

static void show_problem(struct reply *reply, const struct carpool_outcome *outcome)
{
    begin_problem(reply, code_of(outcome), outcome);
    wire_put_byte(&reply->body, '}');
}

[[gnu::format(printf, 4, 0)]] static void show_fault(struct reply *reply, enum code code,
                                                     enum carpool_status status, const char *format,
                                                     va_list arguments)
{
    char detail[DETAIL_BYTES];
    (void)vsnprintf(detail, sizeof detail, format, arguments);
    begin_problem(reply, code,
                  &(struct carpool_outcome){.status = status, .message = text_of(detail)});
    wire_put_byte(&reply->body, '}');
}

void reply_fail(struct reply *reply, enum carpool_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    show_fault(reply, http_codes[status], status, format, arguments);
    va_end(arguments);
}

void reply_refuse(struct reply *reply, enum code code, const char *format, ...)
{
    const bool is_size = code == CODE_TARGET_TOO_LARGE || code == CODE_HEAD_TOO_LARGE;
    va_list arguments;
    va_start(arguments, format);
    show_fault(reply, code, is_size ? CARPOOL_TOO_LARGE : CARPOOL_INVALID, format, arguments);
    va_end(arguments);
}

void reply_ask_for_token(struct reply *reply, bool has_token)
{
    const struct carpool_outcome outcome = {
        .status = CARPOOL_DENIED,
        .message = text_of(has_token ? "the token is not known" : "this server needs a token"),
        .sqlstate = text_of(SQLSTATE_NO_IDENTITY),
    };
    show_problem(reply, &outcome);
}

void reply_refuse_method(struct reply *reply)
{
    reply_refuse(reply, CODE_WRONG_METHOD, "this path takes only %s", reply->allow);
}

static struct carpool_result first_result(struct call_reader *reader)
{
    struct carpool_result result = {.outcome.status = CARPOOL_INTERNAL};
    call_next_result(reader, &result);
    return result;
}

static void show_row(struct reply *reply, enum view view, struct call_reader *reader)
{
    struct carpool_result result = first_result(reader);
    if (result.outcome.status != CARPOOL_OK) {
        show_problem(reply, &result.outcome);
        return;
    }
    begin(reply, view == VIEW_SUBMITTED ? CODE_ACCEPTED : CODE_OK, JSON_CONTENT_TYPE);
    if (view == VIEW_ROW) {
        json_put_rows(&reply->body, &reader->answer, result.rows);
    } else {
        struct carpool_row row = {0};
        carpool_rows_next(&result.rows, &row);
        json_put_row(&reply->body, row);
    }
}

/* As it was sent: an object if its parts have names, else a value or an array of them. */
static void put_key(struct buffer *out, struct carpool_row key)
{
    struct carpool_row rest = key;
    struct carpool_field part;
    const bool has_part = carpool_row_next(&rest, &part);
    if (has_part && part.name.size > 0) {
        json_put_row(out, key);
    } else if (has_part && rest.size == 0) {
        json_put_value(out, &part.value);
    } else {
        wire_put_byte(out, '[');
        while (carpool_row_next(&key, &part)) {
            json_put_separator(out);
            json_put_value(out, &part.value);
        }
        wire_put_byte(out, ']');
    }
}

static void show_failed_key(struct reply *reply, const struct request *request, uint32_t index,
                            const struct carpool_outcome *outcome)
{
    struct carpool_text items = request->items;
    struct request_item item = {0};
    uint32_t passed = 0;
    while (passed <= index && request_next_item(&items, &item)) {
        passed++;
    }
    begin_problem(reply, code_of(outcome), outcome);
    buffer_printf(&reply->body, ",\"index\":%u,\"key\":", index);
    put_key(&reply->body, item.row);
    wire_put_byte(&reply->body, '}');
}

static void show_rows(struct reply *reply, const struct request *request,
                      struct call_reader *reader)
{
    struct carpool_result result;
    reply_succeed(reply, JSON_CONTENT_TYPE);
    wire_put_byte(&reply->body, '[');
    for (uint32_t index = 0; call_next_result(reader, &result); index++) {
        if (result.outcome.status != CARPOOL_OK && result.outcome.status != CARPOOL_NOT_FOUND) {
            show_failed_key(reply, request, index, &result.outcome);
            return;
        }
        json_put_separator(&reply->body);
        json_put_rows(&reply->body, &reader->answer, result.rows);
    }
    wire_put_byte(&reply->body, ']');
}

static void show_eviction(struct reply *reply, const struct request *request,
                          struct call_reader *reader)
{
    struct carpool_result result;
    for (uint32_t index = 0; call_next_result(reader, &result); index++) {
        if (result.outcome.status != CARPOOL_OK) {
            show_failed_key(reply, request, index, &result.outcome);
            return;
        }
    }
    reply->shows_status = true;
    begin(reply, CODE_NO_CONTENT, NULL);
}

static void show_write(struct reply *reply, struct call_reader *reader)
{
    const struct carpool_result result = first_result(reader);
    if (!carpool_status_succeeded(result.outcome.status)) {
        show_problem(reply, &result.outcome);
        return;
    }
    reply->status = result.outcome.status;
    reply->shows_status = true;
    if (result.rows.size > 0) {
        reply_succeed(reply, JSON_CONTENT_TYPE);
        json_put_rows(&reply->body, &reader->answer, result.rows);
    } else {
        begin(reply, CODE_NO_CONTENT, NULL);
    }
}

static void show_writes(struct reply *reply, struct call_reader *reader)
{
    struct carpool_result result;
    reply_succeed(reply, JSON_CONTENT_TYPE);
    wire_put_byte(&reply->body, '[');
    while (call_next_result(reader, &result)) {
        json_put_separator(&reply->body);
        json_put_result(&reply->body, &reader->answer, &result);
    }
    wire_put_byte(&reply->body, ']');
}

static void show_descriptions(struct reply *reply, struct call_reader *reader)
{
    struct carpool_result result;
    reply_succeed(reply, JSON_CONTENT_TYPE);
    wire_put_byte(&reply->body, '[');
    while (call_next_result(reader, &result)) {
        json_put_separator(&reply->body);
        json_put_description(&reply->body, result.rows);
    }
    wire_put_byte(&reply->body, ']');
}

void reply_show(struct reply *reply, enum view view, const struct call *call)
{
    struct call_reader reader = call_read_answer(call);
    if (reader.answer.outcome.status != CARPOOL_OK) {
        show_problem(reply, &reader.answer.outcome);
        return;
    }
    switch (view) {
    case VIEW_ROW:
    case VIEW_RECORD:
    case VIEW_SUBMITTED:
        show_row(reply, view, &reader);
        break;
    case VIEW_ROWS:
        show_rows(reply, &call->request, &reader);
        break;
    case VIEW_WRITE:
        show_write(reply, &reader);
        break;
    case VIEW_WRITES:
        show_writes(reply, &reader);
        break;
    case VIEW_EVICTION:
        show_eviction(reply, &call->request, &reader);
        break;
    case VIEW_DESCRIPTION:
        reply_succeed(reply, JSON_CONTENT_TYPE);
        json_put_description(&reply->body, first_result(&reader).rows);
        break;
    case VIEW_DESCRIPTIONS:
        show_descriptions(reply, &reader);
        break;
    case VIEW_OPENAPI:
        reply_succeed(reply, JSON_CONTENT_TYPE);
        openapi_put(&reply->body, &reader);
        break;
    case VIEW_REFUSAL:
        break;
    case VIEW_WRONG_METHOD:
        reply_refuse_method(reply);
        break;
    }
}
