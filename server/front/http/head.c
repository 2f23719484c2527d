#include "server/front/http/head.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "proto/text.h"

#define HEADER_NAME(name, spelling) {spelling, sizeof(spelling) - 1},
static const struct carpool_text header_names[] = {HEADERS(HEADER_NAME)};

static bool equal_in_any_case(struct carpool_text a, struct carpool_text b)
{
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static enum method parse_method(const char *name)
{
    static const struct {
        const char *name;
        enum method method;
    } methods[] = {
        {"GET", METHOD_GET},     {"POST", METHOD_POST},     {"PUT", METHOD_PUT},
        {"PATCH", METHOD_PATCH}, {"DELETE", METHOD_DELETE}, {"HEAD", METHOD_GET},
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(name, methods[i].name) == 0) {
            return methods[i].method;
        }
    }
    return METHOD_OTHER;
}

static struct carpool_text trim_end(struct carpool_text text)
{
    while (text.size > 0 && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t')) {
        text.size--;
    }
    return text;
}

static bool list_has(const char *list, const char *member)
{
    while (*list != '\0') {
        list += strspn(list, ", \t");
        const struct carpool_text next = {list, strcspn(list, ",; \t")};
        if (equal_in_any_case(next, text_of(member))) {
            return true;
        }
        list += strcspn(list, ",");
    }
    return false;
}

static void take_header(struct head *head, struct carpool_text name, struct carpool_text value)
{
    if (equal_in_any_case(name, text_of(MHD_HTTP_HEADER_PREFER))) {
        head->wants_row = head->wants_row || list_has(value.data, "return=representation") ||
                          list_has(value.data, "return=\"representation\"");
    } else if (equal_in_any_case(name, text_of(MHD_HTTP_HEADER_CACHE_CONTROL))) {
        head->wants_fresh = head->wants_fresh || list_has(value.data, "no-cache") ||
                            list_has(value.data, "max-age=0");
    }
    for (enum header header = 0; header < HEADER_COUNT; header++) {
        if (!equal_in_any_case(name, header_names[header])) {
            continue;
        }
        /* Tracing never fails a request. */
        if (head_has(head, header) && header != HEADER_TRACEPARENT) {
            head->repeated_header = header_names[header].data;
        }
        head->headers[header] = trim_end(value);
    }
}

static enum MHD_Result take_value(void *context, enum MHD_ValueKind kind, const char *name,
                                  size_t name_size, const char *value, size_t value_size)
{
    struct head *head = context;
    value = value != NULL ? value : "";
    if (kind == MHD_HEADER_KIND) {
        take_header(head, (struct carpool_text){name, name_size},
                    (struct carpool_text){value, value_size});
    } else if (strcmp(name, "op") == 0 && head->op == NULL) {
        head->op = value;
    } else if (strcmp(name, "watch") == 0 && head->watch == NULL) {
        head->watch = value;
    } else {
        head->stray_argument = name;
    }
    return MHD_YES;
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

void head_read(struct head *head, struct MHD_Connection *connection, const char *method,
               const char *path)
{
    *head = (struct head){.method = parse_method(method), .path = path};
    MHD_get_connection_values_n(connection, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, take_value,
                                head);
    if (path[0] != '/') {
        take_whole_url(head, "http://");
        take_whole_url(head, "https://");
    }
}

bool head_is(const struct head *head, enum header header, const char *value)
{
    return head_has(head, header) && equal_in_any_case(head->headers[header], text_of(value));
}

struct carpool_text head_token(const struct head *head)
{
    const struct carpool_text scheme = text_of("Bearer ");
    const struct carpool_text value = head->headers[HEADER_AUTHORIZATION];
    if (value.size <= scheme.size || strncasecmp(value.data, scheme.data, scheme.size) != 0) {
        return text_of("");
    }
    const size_t start = scheme.size + strspn(value.data + scheme.size, " ");
    return (struct carpool_text){value.data + start, value.size - start};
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
