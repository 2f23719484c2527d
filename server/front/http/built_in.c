#include "server/front/http/built_in.h"

#include "proto/base/text.h"

static enum destination to_page(struct routing *routing)
{
    const bool is_root = strcmp(routing->head->path, "/") == 0;
    routing->reply->file =
        page_find(is_root ? "index.html" : strrchr(routing->head->path, '/') + 1);
    if (routing->reply->file != NULL) {
        reply_succeed(routing->reply, routing->reply->file->content_type);
    } else {
        routing_refuse_path(routing);
    }
    return DESTINATION_REPLY;
}

static enum destination to_liveness(struct routing *routing)
{
    reply_succeed(routing->reply, TEXT_CONTENT_TYPE);
    buffer_append_string(&routing->reply->body, "ok\n");
    return DESTINATION_REPLY;
}

static enum destination to_readiness([[maybe_unused]] struct routing *routing)
{
    return DESTINATION_READINESS;
}

static enum destination to_metrics([[maybe_unused]] struct routing *routing)
{
    return DESTINATION_METRICS;
}

static enum destination to_openapi(struct routing *routing)
{
    routing_begin_record(routing, CARPOOL_DESCRIBE, VIEW_OPENAPI);
    return DESTINATION_ENGINE;
}

static enum destination to_description(struct routing *routing)
{
    const bool is_one = routing->request.pipeline.size > 0;
    routing_begin_record(routing, CARPOOL_DESCRIBE, is_one ? VIEW_DESCRIPTION : VIEW_DESCRIPTIONS);
    return DESTINATION_ENGINE;
}

static enum destination to_delay(struct routing *routing)
{
    routing_begin_record(routing, CARPOOL_SET_MAX_DELAY, VIEW_WRITE);
    const bool read = routing_put_body(routing, &(struct json_reading){.shape = JSON_WRITE});
    return read ? DESTINATION_ENGINE : DESTINATION_REPLY;
}

static enum destination to_reservation(struct routing *routing)
{
    routing->request.producer = routing->head->headers[HEADER_PRODUCER];
    if (routing->request.producer.size == 0) {
        routing_refuse(routing, "name the producer in the Carpool-Producer header");
        return DESTINATION_REPLY;
    }
    routing_begin_record(routing, CARPOOL_RESERVE_SEQUENCES, VIEW_RECORD);
    const bool read = routing_put_body(routing, &(struct json_reading){.shape = JSON_WRITE});
    return read ? DESTINATION_ENGINE : DESTINATION_REPLY;
}

static const struct built_in {
    const char *path;
    bool takes_name; /* of a pipeline or a file, as one more segment */
    enum method method;
    enum destination (*route)(struct routing *routing);
} built_ins[] = {
    {"/", false, METHOD_GET, to_page},
    {"/_/page", true, METHOD_GET, to_page},
    {"/healthz", false, METHOD_GET, to_liveness},
    {"/readyz", false, METHOD_GET, to_readiness},
    {METRICS_PATH, false, METHOD_GET, to_metrics},
    {"/openapi.json", false, METHOD_GET, to_openapi},
    {"/_/describe", false, METHOD_GET, to_description},
    {"/_/describe", true, METHOD_GET, to_description},
    {"/_/delay", true, METHOD_PUT, to_delay},
    {"/_/reserve", false, METHOD_POST, to_reservation},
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

enum destination built_in_route(const struct built_in *built_in, struct routing *routing)
{
    static const char *const allowed[] = {
        [METHOD_GET] = "GET, HEAD", [METHOD_POST] = "POST", [METHOD_PUT] = "PUT"};
    if (routing->head->method != built_in->method) {
        routing->reply->allow = allowed[built_in->method];
        reply_refuse_method(routing->reply);
        return DESTINATION_REPLY;
    }
    if (built_in->takes_name) {
        routing->rest += strlen(built_in->path);
        routing_take_pipeline(routing);
    }
    return built_in->route(routing);
}
