/* What goes back to an HTTP caller, and how a call's answer becomes it. */
#pragma once

#include "server/core/call/call.h"
#include "server/front/http/reply/code.h"
#include "server/front/http/reply/page.h"

#define JSON_CONTENT_TYPE "application/json"
#define PROBLEM_CONTENT_TYPE "application/problem+json"
#define TEXT_CONTENT_TYPE "text/plain; charset=utf-8"

/* How a route shows its call's answer. */
enum view {
    VIEW_ROW,
    VIEW_ROWS,
    VIEW_WRITE,
    VIEW_WRITES,
    VIEW_EVICTION,
    VIEW_RECORD,    /* the one row, as an object: a ticket or a reservation */
    VIEW_SUBMITTED, /* the same, as a 202 */
    VIEW_DESCRIPTION,
    VIEW_DESCRIPTIONS,
    VIEW_OPENAPI,
    VIEW_REFUSAL,      /* the reply as it stands, if the DESCRIBE is allowed */
    VIEW_WRONG_METHOD, /* 405, if the DESCRIBE finds the pipeline */
};

/* Starts zeroed. */
struct reply {
    enum code code; /* CODE_NONE until there is a reply */
    enum carpool_status status;
    bool shows_status; /* as Carpool-Status */
    const char *allow; /* for a 405 */
    const char *content_type;
    const struct page_file *file; /* sent in place of the body, or NULL */
    struct buffer body;
};

/* 200, with what is in `body` or is put there next. */
void reply_succeed(struct reply *reply, const char *content_type);

/* A problem+json with the HTTP code of `status`. */
[[gnu::format(printf, 3, 4)]] void reply_fail(struct reply *reply, enum carpool_status status,
                                              const char *format, ...);

/* An INVALID or a TOO_LARGE for which HTTP has a code of its own. */
[[gnu::format(printf, 3, 4)]] void reply_refuse(struct reply *reply, enum code code,
                                                const char *format, ...);

/* 401. */
void reply_ask_for_token(struct reply *reply, bool has_token);

/* 405. `allow` is set. */
void reply_refuse_method(struct reply *reply);

void reply_show(struct reply *reply, enum view view, const struct call *call);
