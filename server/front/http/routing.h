/* A request on its way to becoming a record: the steps that all routes share. The functions that
 * return a bool, here and in the routes, are false once they have put a refusal in `reply`. */
#pragma once

#include "proto/json/read.h"
#include "server/front/http/route.h"

struct routing {
    const struct config *config;
    const struct head *head;
    struct carpool_text body;
    const char *rest; /* of the path: empty, or a slash and further segments */
    struct request request;
    struct buffer *record;
    enum view view;
    struct reply *reply;
    char pipeline[UINT8_MAX];
};

bool routing_refuse(struct routing *routing, const char *detail);

bool routing_refuse_path(struct routing *routing);

/* Decodes the next segment into `scratch`. A path is split first, so %2F stays in its segment. */
struct carpool_text routing_take_segment(struct routing *routing, char scratch[MAX_HEAD_BYTES]);

/* The next segment is the pipeline's name. */
void routing_take_pipeline(struct routing *routing);

void routing_begin_record(struct routing *routing, enum carpool_kind kind, enum view view);

/* The body's items follow the record's header. */
bool routing_put_body(struct routing *routing, struct json_reading *reading);

bool path_is_one_segment(const char *rest);
