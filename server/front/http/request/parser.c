#include "server/front/http/request/parser.h"

#include <ctype.h>
#include <stdio.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/front/http/reply/recycle.h"

static struct request_parser *parser_of(llhttp_t *llhttp)
{
    return llhttp->data;
}

static bool has_head(const struct request_parser *parser)
{
    return parser->pause != PARSED_PART;
}

static bool refuse(struct request_parser *parser, enum code code, const char *fault)
{
    parser->fault_code = code;
    parser->fault = fault;
    return false;
}

static bool refuse_version(struct request_parser *parser)
{
    return refuse(parser, CODE_WRONG_VERSION, "only HTTP/1.1 and HTTP/1.0 are spoken");
}

/* Framing is all that is not body, here up to `end`. llhttp puts no bound on it, and before its
 * version 9.2.1 lets a bare LF end a line, a header go on in the next, or a header have no name. */
static bool check_framing(struct request_parser *parser, const char *end)
{
    char last = parser->last_byte;
    for (const char *byte = parser->unchecked; byte < end; last = *byte++) {
        if (*byte == '\n' && last != '\r') {
            return refuse(parser, CODE_BAD_REQUEST, "a line ends without CR");
        }
        if (last == '\n' && (*byte == ' ' || *byte == '\t')) {
            return refuse(parser, CODE_BAD_REQUEST, "a line begins with white space");
        }
        if (last == '\n' && *byte == ':') {
            return refuse(parser, CODE_BAD_REQUEST, "a header has no name");
        }
    }
    parser->last_byte = last;
    parser->framing_bytes += (size_t)(end - parser->unchecked);
    return parser->framing_bytes <= MAX_HEAD_BYTES ||
           refuse(parser, parser->has_target ? CODE_HEAD_TOO_LARGE : CODE_TARGET_TOO_LARGE,
                  "a request's line and headers are at most 16 KiB");
}

/* Trailers come here too, and are ignored. */
static int on_text(llhttp_t *llhttp, const char *data, size_t size)
{
    if (!has_head(parser_of(llhttp))) {
        buffer_append(&parser_of(llhttp)->strings, data, size);
    }
    return HPE_OK;
}

static int on_text_end(llhttp_t *llhttp)
{
    parser_of(llhttp)->has_target = true;
    return on_text(llhttp, "", 1);
}

static int on_head_end(llhttp_t *llhttp)
{
    parser_of(llhttp)->pause = PARSED_HEAD;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
    struct request_parser *parser = parser_of(llhttp);
    if (!check_framing(parser, data)) {
        return HPE_USER;
    }
    parser->unchecked = data + size;
    parser->framing_bytes = size > 0 ? 0 : parser->framing_bytes;
    buffer_append(&parser->body, data, size);
    return HPE_OK;
}

static int on_request_end(llhttp_t *llhttp)
{
    parser_of(llhttp)->pause = PARSED_REQUEST;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_text,
    .on_url_complete = on_text_end,
    .on_header_field = on_text,
    .on_header_field_complete = on_text_end,
    .on_header_value = on_text,
    .on_header_value_complete = on_text_end,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_request_end,
};

static enum method method_of(llhttp_method_t method)
{
    switch (method) {
    case HTTP_GET:
    case HTTP_HEAD:
        return METHOD_GET;
    case HTTP_POST:
        return METHOD_POST;
    case HTTP_PUT:
        return METHOD_PUT;
    case HTTP_PATCH:
        return METHOD_PATCH;
    case HTTP_DELETE:
        return METHOD_DELETE;
    default:
        return METHOD_OTHER;
    }
}

static bool check_head(struct request_parser *parser)
{
    const struct head *head = &parser->head;
    if (llhttp_get_http_major(&parser->llhttp) != 1) {
        return refuse_version(parser);
    }
    if (!head->is_http_1_0 && !head_has(head, HEADER_HOST)) {
        return refuse(parser, CODE_BAD_REQUEST, "the Host header is missing");
    }
    if (head_has(head, HEADER_TRANSFER_ENCODING) &&
        (!head_is(head, HEADER_TRANSFER_ENCODING, "chunked") ||
         head_has(head, HEADER_CONTENT_LENGTH) || head->is_http_1_0)) {
        return refuse(parser, CODE_BAD_REQUEST,
                      "Transfer-Encoding may only be chunked, in HTTP/1.1, without Content-Length");
    }
    return true;
}

/* An Upgrade is ignored, as HTTP allows. What follows a CONNECT is not meant as HTTP. */
static bool read_head(struct request_parser *parser)
{
    const llhttp_method_t method = llhttp_get_method(&parser->llhttp);
    struct head *head = &parser->head;
    head->method = method_of(method);
    head->wants_no_body = method == HTTP_HEAD;
    head->is_http_1_0 = llhttp_get_http_minor(&parser->llhttp) == 0;
    head->is_last = !llhttp_should_keep_alive(&parser->llhttp) || method == HTTP_CONNECT;
    char *target = parser->strings.data;
    head_read_headers(head, text_after(buffer_text(&parser->strings), strlen(target) + 1));
    if (!check_head(parser)) {
        return false;
    }
    head_read_target(head, target);
    parser->framing_bytes = 0;
    return true;
}

/* Some clients send a line end after a body. */
static void skip_empty_lines(struct carpool_text *input)
{
    while (input->size > 0 && (*input->data == '\r' || *input->data == '\n')) {
        *input = text_after(*input, 1);
    }
}

static bool refuse_as_llhttp_did(struct request_parser *parser, llhttp_errno_t error)
{
    if (error == HPE_PAUSED_H2_UPGRADE) {
        return refuse_version(parser);
    }
    return refuse(parser, CODE_BAD_REQUEST,
                  error == HPE_INVALID_URL ? "the target is not a percent-encoded path or URL"
                                           : llhttp_get_error_reason(&parser->llhttp));
}

/* False on a fault. */
static bool execute(struct request_parser *parser, struct carpool_text *input, enum parsed *parsed)
{
    /* One byte past its limit is enough to refuse a head. */
    const size_t most = has_head(parser) ? SIZE_MAX : MAX_HEAD_BYTES + 1 - parser->framing_bytes;
    const size_t size = input->size < most ? input->size : most;
    parser->unchecked = input->data;
    llhttp_resume(&parser->llhttp);
    const llhttp_errno_t error = llhttp_execute(&parser->llhttp, input->data, size);
    memory_require(!parser->strings.failed && !parser->body.failed);
    if (error != HPE_OK && error != HPE_PAUSED) {
        return error != HPE_USER && refuse_as_llhttp_did(parser, error);
    }
    const char *end = error == HPE_OK ? input->data + size : llhttp_get_error_pos(&parser->llhttp);
    *input = text_after(*input, (size_t)(end - input->data));
    *parsed = error == HPE_OK ? PARSED_PART : parser->pause;
    return check_framing(parser, end);
}

/* llhttp reports a target's end only with the next byte, which may begin another line. */
static bool may_be_in_target(const struct request_parser *parser)
{
    return !parser->has_target && parser->last_byte != '\n';
}

/* The first byte beyond ASCII in the line that `input` begins with, or NULL. */
static const char *find_raw_byte(struct carpool_text input)
{
    for (size_t i = 0; i < input.size && (unsigned char)input.data[i] >= ' '; i++) {
        if (!isascii(input.data[i])) {
            return input.data + i;
        }
    }
    return NULL;
}

/* Some clients, such as curl 7.76, send a path's UTF-8 as it is. llhttp would refuse that, so it
 * is shown each such byte percent-encoded. It cannot pause within a line. False on a fault. */
static bool execute_raw_target(struct request_parser *parser, struct carpool_text *input)
{
    const char *raw = NULL;
    while (may_be_in_target(parser) && (raw = find_raw_byte(*input)) != NULL) {
        char digits[sizeof "%FF"];
        (void)snprintf(digits, sizeof digits, "%%%02X", (unsigned char)*raw);
        struct carpool_text escape = text_of(digits);
        struct carpool_text before = {input->data, (size_t)(raw - input->data)};
        *input = text_after(*input, before.size + 1);
        enum parsed parsed = PARSED_PART;
        if (!execute(parser, &before, &parsed) || !execute(parser, &escape, &parsed)) {
            return false;
        }
    }
    return true;
}

enum parsed parser_take(struct request_parser *parser, struct carpool_text *input,
                        struct reply *refusal)
{
    if (parser->last_byte == '\0') {
        skip_empty_lines(input);
    }
    enum parsed parsed = PARSED_PART;
    if (execute_raw_target(parser, input) && execute(parser, input, &parsed) &&
        (parsed != PARSED_HEAD || read_head(parser))) {
        return parsed;
    }
    reply_refuse(refusal, parser->fault_code, "broken HTTP: %s", parser->fault);
    return PARSED_FAULT;
}

uint64_t parser_awaited_bytes(const struct request_parser *parser)
{
    const bool is_in_body = has_head(parser) && parser->framing_bytes == 0;
    return is_in_body ? parser->llhttp.content_length : 0;
}

void parser_reset(struct request_parser *parser)
{
    recycle(&parser->body);
    recycle(&parser->strings);
    *parser = (struct request_parser){.body = parser->body, .strings = parser->strings};
    llhttp_init(&parser->llhttp, HTTP_REQUEST, &callbacks);
    parser->llhttp.data = parser;
}

void parser_free(struct request_parser *parser)
{
    buffer_free(&parser->body);
    buffer_free(&parser->strings);
}
