#include "server/front/http/request/route.h"

#include <ctype.h>
#include <inttypes.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/front/http/request/built_in.h"

static bool is_well_encoded(const char *path)
{
    for (const char *sign = strchr(path, '%'); sign != NULL; sign = strchr(sign + 1, '%')) {
        if (!isxdigit((unsigned char)sign[1]) || !isxdigit((unsigned char)sign[2])) {
            return false;
        }
    }
    return true;
}

static void put_key_parts(struct request_draft *draft, struct buffer *out)
{
    char scratch[MAX_HEAD_BYTES];
    while (*draft->rest != '\0') {
        const struct carpool_value part = {CARPOOL_TEXT,
                                           .text = draft_take_segment(draft, scratch)};
        row_put_field(out, text_of(""), &part);
    }
}

static void put_item_from_path(struct request_draft *draft, const struct request_item *item)
{
    request_put_item(draft->record, item);
    const size_t start = row_begin(draft->record);
    put_key_parts(draft, draft->record);
    row_end(draft->record, start);
    request_set_item_count(draft->record, 0, 1);
}

static bool take_timeout(struct request_draft *draft)
{
    uint64_t timeout_ms = 0;
    if (head_has(draft->head, HEADER_TIMEOUT_MS) &&
        (!head_number(draft->head, HEADER_TIMEOUT_MS, &timeout_ms) || timeout_ms == 0)) {
        return draft_refuse(draft, "Carpool-Timeout-Ms must be a whole number above 0");
    }
    draft->request.timeout_ms = timeout_ms < UINT32_MAX ? (uint32_t)timeout_ms : UINT32_MAX;
    return true;
}

static bool take_expected_version(struct request_draft *draft, struct request_item *item)
{
    struct carpool_text tag = draft->head->headers[HEADER_IF_MATCH];
    if (tag.size >= 2 && tag.data[0] == '"' && tag.data[tag.size - 1] == '"') {
        tag = (struct carpool_text){tag.data + 1, tag.size - 2};
    }
    if (tag.size == 0 || memchr(tag.data, '"', tag.size) != NULL || text_is(tag, "*")) {
        return draft_refuse(draft, "If-Match takes one version, such as \"3\"");
    }
    item->has_expected = true;
    item->expected = (struct carpool_value){CARPOOL_TEXT, .text = tag};
    return true;
}

static bool take_producer(struct request_draft *draft, struct request_item *item)
{
    const struct head *head = draft->head;
    uint64_t sequence = 0;
    if (!head_has(head, HEADER_PRODUCER) && !head_has(head, HEADER_SEQUENCE)) {
        return true;
    }
    if (head->headers[HEADER_PRODUCER].size == 0 || !head_has(head, HEADER_SEQUENCE)) {
        return draft_refuse(draft, "send both Carpool-Producer and Carpool-Sequence, or neither");
    }
    if (!head_number(head, HEADER_SEQUENCE, &sequence) || sequence > CARPOOL_MAX_SEQUENCE) {
        reply_fail(draft->reply, CARPOOL_INVALID,
                   "Carpool-Sequence must be a whole number from 0 to %" PRId64,
                   CARPOOL_MAX_SEQUENCE);
        return false;
    }
    draft->request.producer = head->headers[HEADER_PRODUCER];
    item->has_sequence = true;
    item->sequence = (int64_t)sequence;
    return true;
}

/* What is not understood is refused: to ignore it would write what the caller did not mean. */
static bool take_write_options(struct request_draft *draft, struct request_item *item)
{
    const struct head *head = draft->head;
    item->return_row = head->wants_row;
    if (head->stray_argument != NULL || head->watch != NULL) {
        reply_fail(draft->reply, CARPOOL_INVALID,
                   "unknown or repeated query parameter \"%.64s\"; a write takes only op",
                   head->watch != NULL ? "watch" : head->stray_argument);
        return false;
    }
    if (head->op != NULL && head->method != METHOD_POST) {
        return draft_refuse(draft, "op goes only with POST /{pipeline}");
    }
    if (head->op != NULL && !carpool_op_parse(text_of(head->op), &item->op)) {
#define OP_IN_LIST(name, spelling, ...) " " spelling
        return draft_refuse(draft, "unknown op; choose one of:" CARPOOL_OPS(OP_IN_LIST));
    }
    if (head_has(head, HEADER_IF_NONE_MATCH)) {
        return draft_refuse(draft,
                            "If-None-Match is not supported; to create only, use ?op=insert");
    }
    return take_producer(draft, item) &&
           (!head_has(head, HEADER_IF_MATCH) || take_expected_version(draft, item));
}

static bool begin_write(struct request_draft *draft, struct request_item *item)
{
    if (!take_write_options(draft, item)) {
        return false;
    }
    draft_begin_record(draft, CARPOOL_UPDATE, VIEW_WRITE);
    return true;
}

static bool route_writes(struct request_draft *draft)
{
    struct json_reading reading = {.shape = JSON_WRITES, .item.op = CARPOOL_UPSERT};
    if (!begin_write(draft, &reading.item) || !draft_put_body(draft, &reading)) {
        return false;
    }
    draft->view = reading.is_list ? VIEW_WRITES : VIEW_WRITE;
    return !reading.is_list || !reading.item.has_expected ||
           draft_refuse(draft, "If-Match goes with one write, not with a list");
}

static bool route_keyed_write(struct request_draft *draft, enum carpool_op op)
{
    struct json_reading reading = {.shape = JSON_WRITE, .item.op = op};
    if (!begin_write(draft, &reading.item)) {
        return false;
    }
    if (op == CARPOOL_DELETE && draft->body.size == 0) {
        put_item_from_path(draft, &reading.item);
        return true;
    }
    struct buffer key = {0};
    put_key_parts(draft, &key);
    memory_require(!key.failed);
    reading.leading = (struct carpool_row){key.data, key.size};
    const bool read = draft_put_body(draft, &reading);
    buffer_free(&key);
    return read;
}

/* Only the engine knows whether this is a 405 or, with no such pipeline, a 404. */
static bool route_wrong_method(struct request_draft *draft, const char *allow)
{
    draft->reply->allow = allow;
    draft_begin_record(draft, CARPOOL_DESCRIBE, VIEW_WRONG_METHOD);
    return true;
}

/* POST never has a key in its path, so under any other method these two are keys like the rest. */
static bool route_key(struct request_draft *draft)
{
    const bool is_query = strcmp(draft->rest, "/query") == 0;
    const bool is_eviction = strcmp(draft->rest, "/evict") == 0;
    const enum method method = draft->head->method;
    if (method == METHOD_POST && (is_query || is_eviction)) {
        draft_begin_record(draft, is_query ? CARPOOL_QUERY : CARPOOL_EVICT,
                           is_query ? VIEW_ROWS : VIEW_EVICTION);
        return draft_put_body(draft, &(struct json_reading){.shape = JSON_KEYS});
    }
    switch (method) {
    case METHOD_GET:
        draft_begin_record(draft, CARPOOL_QUERY, VIEW_ROW);
        put_item_from_path(draft, &(struct request_item){0});
        return true;
    case METHOD_PUT:
        return route_keyed_write(draft, CARPOOL_UPSERT_REPLACE);
    case METHOD_PATCH:
        return route_keyed_write(draft, CARPOOL_MERGE);
    case METHOD_DELETE:
        return route_keyed_write(draft, CARPOOL_DELETE);
    default:
        return route_wrong_method(draft, is_query || is_eviction
                                             ? "GET, HEAD, POST, PUT, PATCH, DELETE"
                                             : "GET, HEAD, PUT, PATCH, DELETE");
    }
}

static bool runs_jobs(const struct request_draft *draft)
{
    for (size_t i = 0; i < draft->config->pipeline_count; i++) {
        const struct pipeline_config *pipeline = &draft->config->pipelines[i];
        if (pipeline->jobs.is_on && text_is(draft->request.pipeline, pipeline->settings.name)) {
            return true;
        }
    }
    return false;
}

static bool route_submit(struct request_draft *draft)
{
    draft_begin_record(draft, CARPOOL_SUBMIT_JOB, VIEW_SUBMITTED);
    return draft_put_body(draft, &(struct json_reading){.shape = JSON_WRITE});
}

static bool route_look(struct request_draft *draft)
{
    const char *watch = draft->head->watch;
    if (watch != NULL && *watch != '\0' && strcmp(watch, "true") != 0) {
        return draft_refuse(draft, "write ?watch or ?watch=true, or leave it out");
    }
    draft_begin_record(draft, watch != NULL ? CARPOOL_WATCH_JOB : CARPOOL_LOOK_AT_JOB, VIEW_RECORD);
    return true;
}

static bool route_job(struct request_draft *draft)
{
    char id[MAX_HEAD_BYTES];
    draft->request.job = draft_take_segment(draft, id);
    switch (draft->head->method) {
    case METHOD_PUT:
        return route_submit(draft);
    case METHOD_GET:
        return route_look(draft);
    case METHOD_DELETE:
        draft_begin_record(draft, CARPOOL_CANCEL_JOB, VIEW_RECORD);
        return true;
    default:
        return route_wrong_method(draft, "GET, HEAD, PUT, DELETE");
    }
}

static bool route_pipeline(struct request_draft *draft)
{
    draft_take_pipeline(draft);
    if (draft->request.pipeline.size == 0 || text_is(draft->request.pipeline, "_")) {
        return draft_refuse_path(draft);
    }
    if (runs_jobs(draft) && path_is_one_segment(draft->rest)) {
        return route_job(draft);
    }
    if (*draft->rest != '\0') {
        return route_key(draft);
    }
    return draft->head->method == METHOD_POST ? route_writes(draft)
                                              : route_wrong_method(draft, "POST");
}

static bool check_path(struct request_draft *draft)
{
    if (draft->rest[0] != '/') {
        return draft_refuse_path(draft);
    }
    return is_well_encoded(draft->rest) ||
           draft_refuse(draft,
                        "a % in the path lacks its two hex digits; write a percent sign as %25");
}

/* What is malformed depends on the kind of pipeline, which only a caller with a right may learn. */
static enum destination route_refusal(struct request_draft *draft)
{
    if (draft->config->identity_count == 0 || draft->request.pipeline.size == 0) {
        return DESTINATION_REPLY;
    }
    buffer_clear(draft->record);
    draft->request = (struct request){.pipeline = draft->request.pipeline};
    draft_begin_record(draft, CARPOOL_DESCRIBE, VIEW_REFUSAL);
    return DESTINATION_ENGINE;
}

enum destination route_request(struct request_draft *draft)
{
    draft->rest = draft->head->path;
    draft->request.traceparent = draft->head->headers[HEADER_TRACEPARENT];
    draft->request.bypass_cache = draft->head->wants_fresh;
    if (!check_path(draft) || !take_timeout(draft)) {
        return DESTINATION_REPLY;
    }
    const struct built_in *built_in = built_in_find(draft->rest);
    if (built_in != NULL) {
        return built_in_route(built_in, draft);
    }
    return route_pipeline(draft) ? DESTINATION_ENGINE : route_refusal(draft);
}

bool route_is_probe(const struct head *head)
{
    return strcmp(head->path, "/healthz") == 0 || strcmp(head->path, "/readyz") == 0;
}
