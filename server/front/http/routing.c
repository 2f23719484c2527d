#include "server/front/http/routing.h"

#include <stdlib.h>

bool routing_refuse(struct routing *routing, const char *detail)
{
    reply_fail(routing->reply, CARPOOL_INVALID, "%s", detail);
    return false;
}

struct carpool_text routing_take_segment(struct routing *routing, char scratch[MAX_HEAD_BYTES])
{
    const char *next = routing->rest + 1;
    size_t size = 0;
    while (*next != '\0' && *next != '/') {
        if (*next == '%') {
            scratch[size++] = (char)strtoul((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 3;
        } else {
            scratch[size++] = *next++;
        }
    }
    routing->rest = next;
    return (struct carpool_text){scratch, size};
}

void routing_take_pipeline(struct routing *routing)
{
    char scratch[MAX_HEAD_BYTES];
    const struct carpool_text name = routing_take_segment(routing, scratch);
    const size_t size = name.size < sizeof routing->pipeline ? name.size : sizeof routing->pipeline;
    memcpy(routing->pipeline, name.data, size);
    routing->request.pipeline = (struct carpool_text){routing->pipeline, size};
}

void routing_begin_record(struct routing *routing, enum carpool_kind kind, enum view view)
{
    routing->request.kind = kind;
    routing->view = view;
    request_put_header(routing->record, &routing->request);
}

bool routing_put_body(struct routing *routing, struct json_reading *reading)
{
    if (routing->body.size == 0) {
        return routing_refuse(routing, "the body is empty; send JSON");
    }
    if (!json_read_items(reading, routing->body, routing->record)) {
        reply_fail(routing->reply, reading->status, "%s", reading->message);
        return false;
    }
    request_set_item_count(routing->record, 0, reading->item_count);
    return true;
}

bool path_is_one_segment(const char *rest)
{
    return *rest == '/' && strchr(rest + 1, '/') == NULL;
}

bool routing_refuse_path(struct routing *routing)
{
    reply_fail(routing->reply, CARPOOL_NOT_FOUND, "no such path; /openapi.json lists them");
    return false;
}
