#include "server/ops/otlp.h"

#include <assert.h>

#include "otlp.pb-c.h"
#include "server/base/arena.h"
#include "server/base/clock.h"
#include "server/base/memory.h"

enum {
    MAX_SPAN_ATTRIBUTES = 8,
};

/* protobuf-c's structs hold no const pointers, but packing only reads them. */
#define BYTES_OF(array) ((ProtobufCBinaryData){sizeof(array), (uint8_t *)(array)})

struct attribute {
    Otlp__Attribute message;
    Otlp__Value value;
};

/* One span's message, and all that it points to. */
struct draft {
    Otlp__Span message;
    Otlp__Status status;
    struct attribute attributes[MAX_SPAN_ATTRIBUTES];
    Otlp__Attribute *attribute_list[MAX_SPAN_ATTRIBUTES];
    Otlp__Link links[SPAN_MAX_LINKS];
    Otlp__Link *link_list[SPAN_MAX_LINKS];
    struct buffer name;
};

static const struct {
    Otlp__Span__Kind kind;
    const char *name_prefix;
} roles[] = {
    [SPAN_CALL] = {OTLP__SPAN__KIND__SERVER, ""},
    [SPAN_BATCH] = {OTLP__SPAN__KIND__CONSUMER, "batch "},
    [SPAN_DATABASE] = {OTLP__SPAN__KIND__CLIENT, "postgresql "},
    [SPAN_PLUGIN] = {OTLP__SPAN__KIND__INTERNAL, "plugin "},
};

static Otlp__Value text_value(const char *text)
{
    Otlp__Value value = OTLP__VALUE__INIT;
    value.kind_case = OTLP__VALUE__KIND_TEXT;
    value.text = (char *)text;
    return value;
}

static Otlp__Value integer_value(int64_t integer)
{
    Otlp__Value value = OTLP__VALUE__INIT;
    value.kind_case = OTLP__VALUE__KIND_INTEGER;
    value.integer = integer;
    return value;
}

static Otlp__Attribute *attribute_fill(struct attribute *attribute, const char *key,
                                       Otlp__Value value)
{
    *attribute = (struct attribute){OTLP__ATTRIBUTE__INIT, value};
    attribute->message.key = (char *)key;
    attribute->message.value = &attribute->value;
    return &attribute->message;
}

static void add(struct draft *draft, const char *key, Otlp__Value value)
{
    const size_t at = draft->message.n_attributes++;
    assert(at < MAX_SPAN_ATTRIBUTES);
    draft->attribute_list[at] = attribute_fill(&draft->attributes[at], key, value);
}

static void add_unless_empty(struct draft *draft, const char *key, const char *text)
{
    if (text != NULL && text[0] != '\0') {
        add(draft, key, text_value(text));
    }
}

static void draft_attributes(struct draft *draft, const struct span *span)
{
    draft->message.attributes = draft->attribute_list;
    add_unless_empty(draft, "carpool.pipeline", span->pipeline);
    add(draft, "carpool.items", integer_value(span->item_count));
    add_unless_empty(draft, "error.type", span->failure);
    if (span->role == SPAN_CALL) {
        add(draft, "carpool.door", text_value(span->door));
        add(draft, "carpool.status", text_value(carpool_status_name(span->status)));
        if (span->link_count > 0) {
            add(draft, "carpool.queue_wait_us", integer_value(span->queue_wait_us));
        }
    } else if (span->role == SPAN_DATABASE) {
        add(draft, "db.system.name", text_value("postgresql"));
        add_unless_empty(draft, "db.response.status_code", span->sqlstate);
    }
}

static void draft_links(struct draft *draft, const struct span *span)
{
    for (uint32_t i = 0; i < span->link_count; i++) {
        draft->links[i] = (Otlp__Link)OTLP__LINK__INIT;
        draft->links[i].trace_id = BYTES_OF(span->links[i].trace_id);
        draft->links[i].span_id = BYTES_OF(span->links[i].span_id);
        draft->link_list[i] = &draft->links[i];
    }
    draft->message.links = draft->link_list;
    draft->message.n_links = span->link_count;
    draft->message.dropped_links_count = span->dropped_link_count;
}

static void draft_name(struct draft *draft, const struct span *span)
{
    buffer_clear(&draft->name);
    buffer_append_string(&draft->name, roles[span->role].name_prefix);
    buffer_append_string(&draft->name, span->operation);
    buffer_append_string(&draft->name, span->pipeline[0] != '\0' ? " " : "");
    buffer_append_string(&draft->name, span->pipeline);
    draft->message.name = (char *)buffer_string(&draft->name);
}

static void draft_failure(struct draft *draft, const char *failure)
{
    draft->status = (Otlp__Status)OTLP__STATUS__INIT;
    draft->status.code = OTLP__STATUS__CODE__ERROR;
    draft->status.message = (char *)failure;
    draft->message.status = &draft->status;
}

static void draft_span(struct draft *draft, const struct span *span, int64_t offset_us)
{
    Otlp__Span *message = &draft->message;
    otlp__span__init(message);
    message->trace_id = BYTES_OF(span->context.trace_id);
    message->span_id = BYTES_OF(span->context.span_id);
    if (span->has_parent) {
        message->parent_span_id = BYTES_OF(span->parent_id);
    }
    message->kind = roles[span->role].kind;
    message->start_time_unix_nano = (uint64_t)(span->started_us + offset_us) * 1000;
    message->end_time_unix_nano = (uint64_t)(span->ended_us + offset_us) * 1000;
    if (span->failure != NULL) {
        draft_failure(draft, span->failure);
    }
    draft_name(draft, span);
    draft_attributes(draft, span);
    draft_links(draft, span);
}

static ProtobufCBinaryData *pack_spans(struct arena *arena, const struct list *spans, size_t count)
{
    const int64_t offset_us = clock_us(CLOCK_REALTIME) - clock_us(CLOCK_MONOTONIC);
    ProtobufCBinaryData *packed = arena_take(arena, count * sizeof *packed);
    struct draft draft = {0};
    const struct list *link = spans->next;
    for (size_t i = 0; i < count; i++, link = link->next) {
        draft_span(&draft, CONTAINER_OF(link, struct span, queue_link), offset_us);
        packed[i].data = arena_take(arena, otlp__span__get_packed_size(&draft.message));
        packed[i].len = otlp__span__pack(&draft.message, packed[i].data);
    }
    buffer_free(&draft.name);
    return packed;
}

static Otlp__Resource resource_message(struct arena *arena, const struct pairs *resource)
{
    Otlp__Resource message = OTLP__RESOURCE__INIT;
    message.n_attributes = resource->count;
    message.attributes = arena_take(arena, resource->count * sizeof *message.attributes);
    for (size_t i = 0; i < resource->count; i++) {
        const struct pair *pair = &resource->pairs[i];
        struct attribute *attribute = arena_take(arena, sizeof *attribute);
        message.attributes[i] = attribute_fill(attribute, pair->key, text_value(pair->value));
    }
    return message;
}

static void put_envelope(struct buffer *out, Otlp__Resource *resource, Otlp__ScopeSpans *spans)
{
    Otlp__ResourceSpans resource_spans = OTLP__RESOURCE_SPANS__INIT;
    resource_spans.resource = resource;
    resource_spans.scope_spans = spans;
    Otlp__ExportRequest request = OTLP__EXPORT_REQUEST__INIT;
    request.resource_spans = &resource_spans;
    char *place = buffer_extend(out, otlp__export_request__get_packed_size(&request));
    memory_require(place != NULL);
    otlp__export_request__pack(&request, (uint8_t *)place);
}

void otlp_put_request(struct buffer *out, const struct pairs *resource, const struct list *spans,
                      size_t count)
{
    struct arena arena = {0};
    Otlp__Scope scope = OTLP__SCOPE__INIT;
    scope.name = "carpool";
    scope.version = CARPOOL_VERSION;
    Otlp__ScopeSpans scope_spans = OTLP__SCOPE_SPANS__INIT;
    scope_spans.scope = &scope;
    scope_spans.n_spans = count;
    scope_spans.spans = pack_spans(&arena, spans, count);
    Otlp__Resource message = resource_message(&arena, resource);
    put_envelope(out, &message, &scope_spans);
    arena_free(&arena);
}
