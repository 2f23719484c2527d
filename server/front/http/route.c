#include "server/front/http/route.h"

#include <ctype.h>
#include <inttypes.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/front/http/built_in.h"

static bool is_well_encoded(const char *path)
{
    for (const char *sign = strchr(path, '%'); sign != NULL; sign = strchr(sign + 1, '%')) {
        if (!isxdigit((unsigned char)sign[1]) || !isxdigit((unsigned char)sign[2])) {
            return false;
        }
    }
    return true;
}

static void put_key_parts(struct routing *routing, struct buffer *out)
{
    char scratch[MAX_HEAD_BYTES];
    while (*routing->rest != '\0') {
        const struct carpool_value part = {CARPOOL_TEXT,
                                           .text = routing_take_segment(routing, scratch)};
        row_put_field(out, text_of(""), &part);
    }
}

static void put_item_from_path(struct routing *routing, const struct request_item *item)
{
    request_put_item(routing->record, item);
    const size_t start = row_begin(routing->record);
    put_key_parts(routing, routing->record);
    row_end(routing->record, start);
    request_set_item_count(routing->record, 0, 1);
}

static bool take_timeout(struct routing *routing)
{
    uint64_t timeout_ms = 0;
    if (head_has(routing->head, HEADER_TIMEOUT_MS) &&
        (!head_number(routing->head, HEADER_TIMEOUT_MS, &timeout_ms) || timeout_ms == 0)) {
        return routing_refuse(routing, "Carpool-Timeout-Ms must be a whole number above 0");
    }
    routing->request.timeout_ms = timeout_ms < UINT32_MAX ? (uint32_t)timeout_ms : UINT32_MAX;
    return true;
}

static bool take_expected_version(struct routing *routing, struct request_item *item)
{
    struct carpool_text tag = routing->head->headers[HEADER_IF_MATCH];
    if (tag.size >= 2 && tag.data[0] == '"' && tag.data[tag.size - 1] == '"') {
        tag = (struct carpool_text){tag.data + 1, tag.size - 2};
    }
    if (tag.size == 0 || memchr(tag.data, '"', tag.size) != NULL || text_is(tag, "*")) {
        return routing_refuse(routing, "If-Match takes one version, such as \"3\"");
    }
    item->has_expected = true;
    item->expected = (struct carpool_value){CARPOOL_TEXT, .text = tag};
    return true;
}

static bool take_producer(struct routing *routing, struct request_item *item)
{
    const struct head *head = routing->head;
    uint64_t sequence = 0;
    if (!head_has(head, HEADER_PRODUCER) && !head_has(head, HEADER_SEQUENCE)) {
        return true;
    }
    if (head->headers[HEADER_PRODUCER].size == 0 || !head_has(head, HEADER_SEQUENCE)) {
        return routing_refuse(routing,
                              "send both Carpool-Producer and Carpool-Sequence, or neither");
    }
    if (!head_number(head, HEADER_SEQUENCE, &sequence) || sequence > CARPOOL_MAX_SEQUENCE) {
        reply_fail(routing->reply, CARPOOL_INVALID,
                   "Carpool-Sequence must be a whole number from 0 to %" PRId64,
                   CARPOOL_MAX_SEQUENCE);
        return false;
    }
    routing->request.producer = head->headers[HEADER_PRODUCER];
    item->has_sequence = true;
    item->sequence = (int64_t)sequence;
    return true;
}

/* What is not understood is refused: to ignore it would write what the caller did not mean. */
static bool take_write_options(struct routing *routing, struct request_item *item)
{
    const struct head *head = routing->head;
    item->return_row = head->wants_row;
    if (head->stray_argument != NULL || head->watch != NULL) {
        reply_fail(routing->reply, CARPOOL_INVALID,
                   "unknown or repeated query parameter \"%.64s\"; a write takes only op",
                   head->watch != NULL ? "watch" : head->stray_argument);
        return false;
    }
    if (head->op != NULL && head->method != METHOD_POST) {
        return routing_refuse(routing, "op goes only with POST /{pipeline}");
    }
    if (head->op != NULL && !carpool_op_parse(text_of(head->op), &item->op)) {
#define OP_IN_LIST(name, spelling, ...) " " spelling
        return routing_refuse(routing, "unknown op; choose one of:" CARPOOL_OPS(OP_IN_LIST));
    }
    if (head_has(head, HEADER_IF_NONE_MATCH)) {
        return routing_refuse(routing,
                              "If-None-Match is not supported; to create only, use ?op=insert");
    }
    return take_producer(routing, item) &&
           (!head_has(head, HEADER_IF_MATCH) || take_expected_version(routing, item));
}

static bool begin_write(struct routing *routing, struct request_item *item)
{
    if (!take_write_options(routing, item)) {
        return false;
    }
    routing_begin_record(routing, CARPOOL_UPDATE, VIEW_WRITE);
    return true;
}

static bool route_writes(struct routing *routing)
{
    struct json_reading reading = {.shape = JSON_WRITES, .item.op = CARPOOL_UPSERT};
    if (!begin_write(routing, &reading.item) || !routing_put_body(routing, &reading)) {
        return false;
    }
    routing->view = reading.is_list ? VIEW_WRITES : VIEW_WRITE;
    return !reading.is_list || !reading.item.has_expected ||
           routing_refuse(routing, "If-Match goes with one write, not with a list");
}

static bool route_keyed_write(struct routing *routing, enum carpool_op op)
{
    struct json_reading reading = {.shape = JSON_WRITE, .item.op = op};
    if (!begin_write(routing, &reading.item)) {
        return false;
    }
    if (op == CARPOOL_DELETE && routing->body.size == 0) {
        put_item_from_path(routing, &reading.item);
        return true;
    }
    struct buffer key = {0};
    put_key_parts(routing, &key);
    memory_require(!key.failed);
    reading.leading = (struct carpool_row){key.data, key.size};
    const bool read = routing_put_body(routing, &reading);
    buffer_free(&key);
    return read;
}

/* Only the engine knows whether this is a 405 or, with no such pipeline, a 404. */
static bool route_wrong_method(struct routing *routing, const char *allow)
{
    routing->reply->allow = allow;
    routing_begin_record(routing, CARPOOL_DESCRIBE, VIEW_WRONG_METHOD);
    return true;
}

/* POST never has a key in its path, so under any other method these two are keys like the rest. */
static bool route_key(struct routing *routing)
{
    const bool is_query = strcmp(routing->rest, "/query") == 0;
    const bool is_eviction = strcmp(routing->rest, "/evict") == 0;
    const enum method method = routing->head->method;
    if (method == METHOD_POST && (is_query || is_eviction)) {
        routing_begin_record(routing, is_query ? CARPOOL_QUERY : CARPOOL_EVICT,
                             is_query ? VIEW_ROWS : VIEW_EVICTION);
        return routing_put_body(routing, &(struct json_reading){.shape = JSON_KEYS});
    }
    switch (method) {
    case METHOD_GET:
        routing_begin_record(routing, CARPOOL_QUERY, VIEW_ROW);
        put_item_from_path(routing, &(struct request_item){0});
        return true;
    case METHOD_PUT:
        return route_keyed_write(routing, CARPOOL_UPSERT_REPLACE);
    case METHOD_PATCH:
        return route_keyed_write(routing, CARPOOL_MERGE);
    case METHOD_DELETE:
        return route_keyed_write(routing, CARPOOL_DELETE);
    default:
        return route_wrong_method(routing, is_query || is_eviction
                                               ? "GET, HEAD, POST, PUT, PATCH, DELETE"
                                               : "GET, HEAD, PUT, PATCH, DELETE");
    }
}

static bool runs_jobs(const struct routing *routing)
{
    for (size_t i = 0; i < routing->config->pipeline_count; i++) {
        const struct pipeline_config *pipeline = &routing->config->pipelines[i];
        if (pipeline->jobs.is_on && text_is(routing->request.pipeline, pipeline->settings.name)) {
            return true;
        }
    }
    return false;
}

static bool route_submit(struct routing *routing)
{
    routing_begin_record(routing, CARPOOL_SUBMIT_JOB, VIEW_SUBMITTED);
    return routing_put_body(routing, &(struct json_reading){.shape = JSON_WRITE});
}

static bool route_look(struct routing *routing)
{
    const char *watch = routing->head->watch;
    if (watch != NULL && *watch != '\0' && strcmp(watch, "true") != 0) {
        return routing_refuse(routing, "write ?watch or ?watch=true, or leave it out");
    }
    routing_begin_record(routing, watch != NULL ? CARPOOL_WATCH_JOB : CARPOOL_LOOK_AT_JOB,
                         VIEW_RECORD);
    return true;
}

static bool route_job(struct routing *routing)
{
    char id[MAX_HEAD_BYTES];
    routing->request.job = routing_take_segment(routing, id);
    switch (routing->head->method) {
    case METHOD_PUT:
        return route_submit(routing);
    case METHOD_GET:
        return route_look(routing);
    case METHOD_DELETE:
        routing_begin_record(routing, CARPOOL_CANCEL_JOB, VIEW_RECORD);
        return true;
    default:
        return route_wrong_method(routing, "GET, HEAD, PUT, DELETE");
    }
}

static bool route_pipeline(struct routing *routing)
{
    routing_take_pipeline(routing);
    if (routing->request.pipeline.size == 0 || text_is(routing->request.pipeline, "_")) {
        return routing_refuse_path(routing);
    }
    if (runs_jobs(routing) && path_is_one_segment(routing->rest)) {
        return route_job(routing);
    }
    if (*routing->rest != '\0') {
        return route_key(routing);
    }
    return routing->head->method == METHOD_POST ? route_writes(routing)
                                                : route_wrong_method(routing, "POST");
}

static bool check_path(struct routing *routing)
{
    if (routing->rest[0] != '/') {
        return routing_refuse_path(routing);
    }
    return is_well_encoded(routing->rest) ||
           routing_refuse(routing,
                          "a % in the path lacks its two hex digits; write a percent sign as %25");
}

/* What is malformed depends on the kind of pipeline, which only a caller with a right may learn. */
static enum destination route_refusal(struct routing *routing)
{
    if (routing->config->identity_count == 0 || routing->request.pipeline.size == 0) {
        return DESTINATION_REPLY;
    }
    buffer_clear(routing->record);
    routing->request = (struct request){.pipeline = routing->request.pipeline};
    routing_begin_record(routing, CARPOOL_DESCRIBE, VIEW_REFUSAL);
    return DESTINATION_ENGINE;
}

static enum destination route(struct routing *routing)
{
    if (!check_path(routing) || !take_timeout(routing)) {
        return DESTINATION_REPLY;
    }
    const struct built_in *built_in = built_in_find(routing->rest);
    if (built_in != NULL) {
        return built_in_route(built_in, routing);
    }
    return route_pipeline(routing) ? DESTINATION_ENGINE : route_refusal(routing);
}

bool route_is_probe(const struct head *head)
{
    return strcmp(head->path, "/healthz") == 0 || strcmp(head->path, "/readyz") == 0;
}

enum destination route_request(const struct config *config, const struct head *head,
                               struct carpool_text body, struct buffer *record, enum view *view,
                               struct reply *reply)
{
    struct routing routing = {
        .config = config,
        .head = head,
        .body = body,
        .rest = head->path,
        .request.traceparent = head->headers[HEADER_TRACEPARENT],
        .request.bypass_cache = head->wants_fresh,
        .record = record,
        .reply = reply,
    };
    const enum destination destination = route(&routing);
    *view = routing.view;
    return destination;
}
