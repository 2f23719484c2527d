#include "server/front/http/request/draft.h"

#include <stdlib.h>

bool draft_refuse(struct request_draft *draft, const char *detail)
{
    reply_fail(draft->reply, CARPOOL_INVALID, "%s", detail);
    return false;
}

struct carpool_text draft_take_segment(struct request_draft *draft, char scratch[MAX_HEAD_BYTES])
{
    const char *next = draft->rest + 1;
    size_t size = 0;
    while (*next != '\0' && *next != '/') {
        if (*next == '%') {
            scratch[size++] = (char)strtoul((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 3;
        } else {
            scratch[size++] = *next++;
        }
    }
    draft->rest = next;
    return (struct carpool_text){scratch, size};
}

void draft_take_pipeline(struct request_draft *draft)
{
    char scratch[MAX_HEAD_BYTES];
    const struct carpool_text name = draft_take_segment(draft, scratch);
    const size_t size = name.size < sizeof draft->pipeline ? name.size : sizeof draft->pipeline;
    memcpy(draft->pipeline, name.data, size);
    draft->request.pipeline = (struct carpool_text){draft->pipeline, size};
}

void draft_begin_record(struct request_draft *draft, enum carpool_kind kind, enum view view)
{
    draft->request.kind = kind;
    draft->view = view;
    request_put_header(draft->record, &draft->request);
}

bool draft_put_body(struct request_draft *draft, struct json_reading *reading)
{
    if (draft->body.size == 0) {
        return draft_refuse(draft, "the body is empty; send JSON");
    }
    if (!json_read_items(reading, draft->body, draft->record)) {
        reply_fail(draft->reply, reading->status, "%s", reading->message);
        return false;
    }
    request_set_item_count(draft->record, 0, reading->item_count);
    return true;
}

bool path_is_one_segment(const char *rest)
{
    return *rest == '/' && strchr(rest + 1, '/') == NULL;
}

bool draft_refuse_path(struct request_draft *draft)
{
    reply_fail(draft->reply, CARPOOL_NOT_FOUND, "no such path; /openapi.json lists them");
    return false;
}
