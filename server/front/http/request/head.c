#include "server/front/http/request/head.h"

#include <stdlib.h>

#include "proto/base/text.h"

#define HEADER_NAME(name, spelling) {spelling, sizeof(spelling) - 1},
static const struct carpool_text header_names[] = {HEADERS(HEADER_NAME)};

static bool list_has(const char *list, const char *member)
{
    while (*list != '\0') {
        list += strspn(list, ", \t");
        const struct carpool_text next = {list, strcspn(list, ",; \t")};
        if (text_equal_in_any_case(next, text_of(member))) {
            return true;
        }
        list += strcspn(list, ",");
    }
    return false;
}

static void take_header(struct head *head, struct carpool_text name, struct carpool_text value)
{
    if (text_equal_in_any_case(name, text_of("Prefer"))) {
        head->wants_row = head->wants_row || list_has(value.data, "return=representation") ||
                          list_has(value.data, "return=\"representation\"");
    } else if (text_equal_in_any_case(name, text_of("Cache-Control"))) {
        head->wants_fresh = head->wants_fresh || list_has(value.data, "no-cache") ||
                            list_has(value.data, "max-age=0");
    } else if (text_equal_in_any_case(name, text_of("Expect"))) {
        head->wants_continue = !head->is_http_1_0 && list_has(value.data, "100-continue");
    }
    for (enum header header = 0; header < HEADER_COUNT; header++) {
        if (!text_equal_in_any_case(name, header_names[header])) {
            continue;
        }
        /* Tracing never fails a request. */
        if (head_has(head, header) && header != HEADER_TRACEPARENT) {
            head->repeated_header = header_names[header].data;
        }
        head->headers[header] = text_trim(value);
    }
}

void head_read_headers(struct head *head, struct carpool_text strings)
{
    for (const char *next = strings.data; next < strings.data + strings.size;) {
        const struct carpool_text name = text_of(next);
        const struct carpool_text value = text_of(name.data + name.size + 1);
        take_header(head, name, value);
        next = value.data + value.size + 1;
    }
}

static void take_argument(struct head *head, char *argument)
{
    const char *name = strsep(&argument, "=");
    const char *value = argument != NULL ? argument : "";
    if (strcmp(name, "op") == 0 && head->op == NULL) {
        head->op = value;
    } else if (strcmp(name, "watch") == 0 && head->watch == NULL) {
        head->watch = value;
    } else {
        head->stray_argument = name;
    }
}

/* A proxy may send the whole URL. Its host then overrules the Host header (RFC 9112, 3.2.2). */
static void take_whole_url(struct head *head, const char *scheme)
{
    if (strncasecmp(head->path, scheme, strlen(scheme)) == 0) {
        const char *host = head->path + strlen(scheme);
        const size_t size = strcspn(host, "/");
        head->headers[HEADER_HOST] = (struct carpool_text){host, size};
        head->path = host[size] != '\0' ? host + size : "/";
    }
}

void head_read_target(struct head *head, char *target)
{
    head->path = strsep(&target, "?");
    while (target != NULL && *target != '\0') {
        take_argument(head, strsep(&target, "&"));
    }
    if (head->path[0] != '/') {
        take_whole_url(head, "http://");
        take_whole_url(head, "https://");
    }
}

bool head_is(const struct head *head, enum header header, const char *value)
{
    return head_has(head, header) && text_equal_in_any_case(head->headers[header], text_of(value));
}

bool head_number(const struct head *head, enum header header, uint64_t *number)
{
    const struct carpool_text digits = head->headers[header];
    if (digits.size == 0 || strspn(digits.data, "0123456789") != digits.size) {
        return false;
    }
    *number = strtoull(digits.data, NULL, 10);
    return true;
}
