#include "server/ops/otlp.h"

#include "otlp.numbers.h"
#include "proto/base/text.h"
#include "proto/protobuf/wire.h"
#include "server/base/clock.h"
#include "server/base/memory.h"

#define BYTES_OF(array) ((struct carpool_text){(const char *)(array), sizeof(array)})

static const struct {
    unsigned kind;
    const char *name_prefix;
} roles[] = {
    [SPAN_CALL] = {NUMBER(Span, SERVER), ""},
    [SPAN_BATCH] = {NUMBER(Span, CONSUMER), "batch "},
    [SPAN_DATABASE] = {NUMBER(Span, CLIENT), "postgresql "},
    [SPAN_PLUGIN] = {NUMBER(Span, INTERNAL), "plugin "},
};

/* Its value is `text`, or `integer` if that is NULL. */
static void put_attribute(struct buffer *out, unsigned number, const char *key, const char *text,
                          int64_t integer)
{
    const size_t attribute = begin_message(out, number);
    put_text(out, NUMBER(Attribute, key), text_of(key));
    const size_t value = begin_message(out, NUMBER(Attribute, value));
    if (text != NULL) {
        put_text(out, NUMBER(Value, text), text_of(text));
    } else {
        put_number(out, NUMBER(Value, integer), (uint64_t)integer);
    }
    end_message(out, value);
    end_message(out, attribute);
}

static void add_integer(struct buffer *out, const char *key, int64_t integer)
{
    put_attribute(out, NUMBER(Span, attributes), key, NULL, integer);
}

static void add_unless_empty(struct buffer *out, const char *key, const char *text)
{
    if (text != NULL && text[0] != '\0') {
        put_attribute(out, NUMBER(Span, attributes), key, text, 0);
    }
}

static void put_attributes(struct buffer *out, const struct span *span)
{
    add_unless_empty(out, "carpool.pipeline", span->pipeline);
    add_integer(out, "carpool.items", span->item_count);
    add_unless_empty(out, "error.type", span->failure);
    if (span->role == SPAN_CALL) {
        add_unless_empty(out, "carpool.door", span->door);
        add_unless_empty(out, "carpool.status", carpool_status_name(span->status));
        if (span->link_count > 0) {
            add_integer(out, "carpool.queue_wait_us", span->queue_wait_us);
        }
    } else if (span->role == SPAN_DATABASE) {
        add_unless_empty(out, "db.system.name", "postgresql");
        add_unless_empty(out, "db.response.status_code", span->sqlstate);
    }
}

static void put_links(struct buffer *out, const struct span *span)
{
    for (uint32_t i = 0; i < span->link_count; i++) {
        const size_t start = begin_message(out, NUMBER(Span, links));
        put_text(out, NUMBER(Link, trace_id), BYTES_OF(span->links[i].trace_id));
        put_text(out, NUMBER(Link, span_id), BYTES_OF(span->links[i].span_id));
        end_message(out, start);
    }
    put_number_unless_zero(out, NUMBER(Span, dropped_links_count), span->dropped_link_count);
}

/* A string is framed as a message is, so it too can be written in pieces. */
static void put_name(struct buffer *out, const struct span *span)
{
    const size_t start = begin_message(out, NUMBER(Span, name));
    buffer_append_string(out, roles[span->role].name_prefix);
    buffer_append_string(out, span->operation);
    buffer_append_string(out, span->pipeline[0] != '\0' ? " " : "");
    buffer_append_string(out, span->pipeline);
    end_message(out, start);
}

static void put_span(struct buffer *out, const struct span *span, int64_t offset_us)
{
    const size_t start = begin_message(out, NUMBER(ScopeSpans, spans));
    put_text(out, NUMBER(Span, trace_id), BYTES_OF(span->context.trace_id));
    put_text(out, NUMBER(Span, span_id), BYTES_OF(span->context.span_id));
    if (span->has_parent) {
        put_text(out, NUMBER(Span, parent_span_id), BYTES_OF(span->parent_id));
    }
    put_name(out, span);
    put_number(out, NUMBER(Span, kind), roles[span->role].kind);
    put_fixed64(out, NUMBER(Span, start_time_unix_nano), (span->started_us + offset_us) * 1000);
    put_fixed64(out, NUMBER(Span, end_time_unix_nano), (span->ended_us + offset_us) * 1000);
    put_attributes(out, span);
    put_links(out, span);
    if (span->failure != NULL) {
        const size_t status = begin_message(out, NUMBER(Span, status));
        put_text(out, NUMBER(Status, message), text_of(span->failure));
        put_number(out, NUMBER(Status, code), NUMBER(Status, ERROR));
        end_message(out, status);
    }
    end_message(out, start);
}

static void put_scope_spans(struct buffer *out, const struct list *spans)
{
    const size_t start = begin_message(out, NUMBER(ResourceSpans, scope_spans));
    const size_t scope = begin_message(out, NUMBER(ScopeSpans, scope));
    put_text(out, NUMBER(Scope, name), text_of("carpool"));
    put_text(out, NUMBER(Scope, version), text_of(CARPOOL_VERSION));
    end_message(out, scope);
    const int64_t offset_us = clock_us(CLOCK_REALTIME) - clock_us(CLOCK_MONOTONIC);
    LIST_EACH (link, spans) {
        put_span(out, CONTAINER_OF(link, struct span, queue_link), offset_us);
    }
    end_message(out, start);
}

void otlp_put_request(struct buffer *out, const struct pairs *resource, const struct list *spans)
{
    const size_t start = begin_message(out, NUMBER(ExportRequest, resource_spans));
    const size_t attributes = begin_message(out, NUMBER(ResourceSpans, resource));
    for (size_t i = 0; i < resource->count; i++) {
        const struct pair *pair = &resource->pairs[i];
        put_attribute(out, NUMBER(Resource, attributes), pair->key, pair->value, 0);
    }
    end_message(out, attributes);
    put_scope_spans(out, spans);
    end_message(out, start);
    memory_require(!out->failed);
}
