/* A request on its way to becoming a record: the steps that all routes share. The functions that
 * return a bool, here and in the routes, are false once they have put a refusal in `reply`. */
#pragma once

#include "proto/json/read.h"
#include "server/config/config.h"
#include "server/front/http/reply/reply.h"
#include "server/front/http/request/head.h"

struct request_draft {
    /* Given. */
    const struct config *config;
    const struct head *head;
    struct carpool_text body;
    struct buffer *record; /* empty at first */
    struct reply *reply;

    /* The routes fill these in. */
    const char *rest; /* of the path: empty, or a slash and further segments */
    struct request request;
    enum view view;
    char pipeline[UINT8_MAX];
};

bool draft_refuse(struct request_draft *draft, const char *detail);

bool draft_refuse_path(struct request_draft *draft);

/* Decodes the next segment into `scratch`. A path is split first, so %2F stays in its segment. */
struct carpool_text draft_take_segment(struct request_draft *draft, char scratch[MAX_HEAD_BYTES]);

/* The next segment is the pipeline's name. */
void draft_take_pipeline(struct request_draft *draft);

void draft_begin_record(struct request_draft *draft, enum carpool_kind kind, enum view view);

/* The body's items follow the record's header. */
bool draft_put_body(struct request_draft *draft, struct json_reading *reading);

bool path_is_one_segment(const char *rest);
