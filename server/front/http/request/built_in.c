#include "server/front/http/request/built_in.h"

#include "proto/base/text.h"

static bool to_page(struct request_draft *draft)
{
    const bool is_root = strcmp(draft->head->path, "/") == 0;
    draft->reply->file = page_find(is_root ? "index.html" : strrchr(draft->head->path, '/') + 1);
    if (draft->reply->file == NULL) {
        return draft_refuse_path(draft);
    }
    reply_succeed(draft->reply, draft->reply->file->content_type);
    return true;
}

static bool to_liveness(struct request_draft *draft)
{
    reply_succeed(draft->reply, TEXT_CONTENT_TYPE);
    buffer_append_string(&draft->reply->body, "ok\n");
    return true;
}

static bool to_openapi(struct request_draft *draft)
{
    draft_begin_record(draft, CARPOOL_DESCRIBE, VIEW_OPENAPI);
    return true;
}

static bool to_description(struct request_draft *draft)
{
    const bool is_one = draft->request.pipeline.size > 0;
    draft_begin_record(draft, CARPOOL_DESCRIBE, is_one ? VIEW_DESCRIPTION : VIEW_DESCRIPTIONS);
    return true;
}

static bool to_delay(struct request_draft *draft)
{
    draft_begin_record(draft, CARPOOL_SET_MAX_DELAY, VIEW_WRITE);
    return draft_put_body(draft, &(struct json_reading){.shape = JSON_WRITE});
}

static bool to_reservation(struct request_draft *draft)
{
    draft->request.producer = draft->head->headers[HEADER_PRODUCER];
    if (draft->request.producer.size == 0) {
        return draft_refuse(draft, "name the producer in the Carpool-Producer header");
    }
    draft_begin_record(draft, CARPOOL_RESERVE_SEQUENCES, VIEW_RECORD);
    return draft_put_body(draft, &(struct json_reading){.shape = JSON_WRITE});
}

static const struct built_in {
    const char *path;
    bool takes_name; /* of a pipeline or a file, as one more segment */
    enum method method;
    enum destination destination;
    bool (*prepare)(struct request_draft *draft); /* or NULL */
} built_ins[] = {
    {"/", false, METHOD_GET, DESTINATION_REPLY, to_page},
    {"/_/page", true, METHOD_GET, DESTINATION_REPLY, to_page},
    {"/healthz", false, METHOD_GET, DESTINATION_REPLY, to_liveness},
    {"/readyz", false, METHOD_GET, DESTINATION_READINESS, NULL},
    {METRICS_PATH, false, METHOD_GET, DESTINATION_METRICS, NULL},
    {"/openapi.json", false, METHOD_GET, DESTINATION_ENGINE, to_openapi},
    {"/_/describe", false, METHOD_GET, DESTINATION_ENGINE, to_description},
    {"/_/describe", true, METHOD_GET, DESTINATION_ENGINE, to_description},
    {"/_/delay", true, METHOD_PUT, DESTINATION_ENGINE, to_delay},
    {"/_/reserve", false, METHOD_POST, DESTINATION_ENGINE, to_reservation},
};

static bool matches(const struct built_in *built_in, const char *path)
{
    const size_t size = strlen(built_in->path);
    if (strncmp(path, built_in->path, size) != 0) {
        return false;
    }
    const char *rest = path + size;
    return built_in->takes_name ? path_is_one_segment(rest) : *rest == '\0';
}

const struct built_in *built_in_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(built_ins); i++) {
        if (matches(&built_ins[i], path)) {
            return &built_ins[i];
        }
    }
    return NULL;
}

enum destination built_in_route(const struct built_in *built_in, struct request_draft *draft)
{
    static const char *const allowed[] = {
        [METHOD_GET] = "GET, HEAD", [METHOD_POST] = "POST", [METHOD_PUT] = "PUT"};
    if (draft->head->method != built_in->method) {
        draft->reply->allow = allowed[built_in->method];
        reply_refuse_method(draft->reply);
        return DESTINATION_REPLY;
    }
    if (built_in->takes_name) {
        draft->rest += strlen(built_in->path);
        draft_take_pipeline(draft);
    }
    const bool is_prepared = built_in->prepare == NULL || built_in->prepare(draft);
    return is_prepared ? built_in->destination : DESTINATION_REPLY;
}
