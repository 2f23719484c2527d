/* What Carpool uses of a request's line and headers. All is borrowed until the request ends. */
#pragma once

#include "proto/carpool_types.h"

enum {
    MAX_HEAD_BYTES = 16 << 10,
};

enum method {
    METHOD_OTHER,
    METHOD_GET, /* or HEAD */
    METHOD_POST,
    METHOD_PUT,
    METHOD_PATCH,
    METHOD_DELETE,
};

#define HEADERS(X)                            \
    X(HOST, "Host")                           \
    X(CONTENT_LENGTH, "Content-Length")       \
    X(CONTENT_ENCODING, "Content-Encoding")   \
    X(TRANSFER_ENCODING, "Transfer-Encoding") \
    X(AUTHORIZATION, "Authorization")         \
    X(ORIGIN, "Origin")                       \
    X(SEC_FETCH_SITE, "Sec-Fetch-Site")       \
    X(IF_MATCH, "If-Match")                   \
    X(IF_NONE_MATCH, "If-None-Match")         \
    X(TIMEOUT_MS, "Carpool-Timeout-Ms")       \
    X(PRODUCER, "Carpool-Producer")           \
    X(SEQUENCE, "Carpool-Sequence")           \
    X(TRACEPARENT, "traceparent")

#define HEADER_ENUMERATOR(name, spelling) HEADER_##name,

enum header {
    HEADERS(HEADER_ENUMERATOR) HEADER_COUNT
};

struct head {
    enum method method;
    bool wants_no_body; /* the method is HEAD */
    bool is_http_1_0;
    bool is_last;                              /* the connection ends with its reply */
    const char *path;                          /* still percent-encoded */
    struct carpool_text headers[HEADER_COUNT]; /* `data` is NULL if it was not sent */
    const char *repeated_header;               /* the name of one that was sent twice, or NULL */
    bool wants_continue;                       /* Expect: 100-continue */
    bool wants_row;                            /* Prefer: return=representation */
    bool wants_fresh;                          /* Cache-Control: no-cache */
    const char *watch;                         /* ?watch, with any value, or NULL */
    const char *op;                            /* ?op=, or NULL */
    const char *stray_argument;                /* any other name after the "?", or NULL */
};

/* `strings` is a name and a value for each header, each ended by a NUL. */
void head_read_headers(struct head *head, struct carpool_text strings);

/* After the headers. Cuts `target` up in place. */
void head_read_target(struct head *head, char *target);

static inline bool head_has(const struct head *head, enum header header)
{
    return head->headers[header].data != NULL;
}

/* Whether the header is `value`, in any case. */
bool head_is(const struct head *head, enum header header, const char *value);

/* False unless the header is all digits. A number too large to hold becomes UINT64_MAX. */
[[nodiscard]] bool head_number(const struct head *head, enum header header, uint64_t *number);
