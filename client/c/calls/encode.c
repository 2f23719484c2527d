#include "client/c/calls/encode.h"

#include "proto/base/text.h"
#include "proto/record/record.h"

static struct carpool_text optional_text(const char *string)
{
    return text_of(string == NULL ? "" : string);
}

struct carpool_text encode_producer(const struct carpool_request *request, const char *clients_name)
{
    const bool has_use = request->kind == CARPOOL_UPDATE ||
                         request->kind == CARPOOL_RESERVE_SEQUENCES ||
                         request->kind == CARPOOL_TRACK_IMPORT;
    const struct carpool_text own = optional_text(has_use ? request->producer : NULL);
    return own.size > 0 || !has_use ? own : optional_text(clients_name);
}

static bool is_numbered_by_client(const struct request *header, const char *clients_name)
{
    return header->kind == CARPOOL_UPDATE && clients_name != NULL &&
           (header->producer.data == clients_name || text_is(header->producer, clients_name));
}

/* Asked before each value is copied, so that refusing a huge request costs little. */
static enum carpool_status check_value(const struct buffer *out, const struct carpool_value *value)
{
    if ((unsigned)value->type >= CARPOOL_TYPE_COUNT) {
        return CARPOOL_INVALID;
    }
    const bool has_text = value->type != CARPOOL_NULL && !value_is_integral(value->type);
    const bool too_large = out->size > CARPOOL_MAX_REQUEST_BYTES ||
                           (has_text && value->text.size > CARPOOL_MAX_REQUEST_BYTES);
    return too_large ? CARPOOL_TOO_LARGE : CARPOOL_OK;
}

static enum carpool_status put_row(struct buffer *out, const struct carpool_item *item)
{
    const size_t start = row_begin(out);
    for (size_t i = 0; i < item->field_count; i++) {
        const struct carpool_field *field = &item->fields[i];
        const enum carpool_status status = check_value(out, &field->value);
        if (status != CARPOOL_OK) {
            return status;
        }
        row_put_field(out, field->name, &field->value);
    }
    row_end(out, start);
    return CARPOOL_OK;
}

/* An id that would be ignored is refused, as its caller counts on it. The server checks numbers,
 * but one must not pass for ENCODE_UNNUMBERED. */
static bool is_rightly_numbered(const struct carpool_item *item, bool client_numbers)
{
    if (item->message_id != NULL) {
        return client_numbers && item->sequence == NULL && item->message_id[0] != '\0' &&
               strlen(item->message_id) <= OPTIONS_MAX_NAME_BYTES;
    }
    return !client_numbers || item->sequence == NULL || *item->sequence >= 0;
}

static void put_message_id(struct buffer *ids, size_t earlier_items, const char *message_id)
{
    if (message_id != NULL && ids->size == 0) {
        for (size_t i = 0; i < earlier_items; i++) {
            wire_put_name(ids, text_of(""));
        }
    }
    if (message_id != NULL || ids->size > 0) {
        wire_put_name(ids, optional_text(message_id));
    }
}

static enum carpool_status put_item(struct pending *call, const struct carpool_item *item,
                                    bool client_numbers)
{
    struct request_item head = {
        .op = item->op,
        .return_row = item->return_row,
        .has_sequence = client_numbers || item->sequence != NULL,
        .sequence = item->sequence != NULL ? *item->sequence : ENCODE_UNNUMBERED,
    };
    if (!is_rightly_numbered(item, client_numbers)) {
        return CARPOOL_INVALID;
    }
    if (client_numbers && item->sequence == NULL) {
        call->unnumbered_count++;
    }
    if (item->expected_version != NULL) {
        const enum carpool_status status = check_value(&call->record, item->expected_version);
        if (status != CARPOOL_OK) {
            return status;
        }
        head.has_expected = true;
        head.expected = *item->expected_version;
    }
    request_put_item(&call->record, &head);
    return put_row(&call->record, item);
}

enum carpool_status encode_request(struct pending *call, const struct carpool_request *request,
                                   const char *clients_name)
{
    const struct request header = {
        .tag = call->tag,
        .kind = request->kind,
        .timeout_ms = call->timeout_ms,
        .item_count = (uint32_t)request->item_count,
        .pipeline = optional_text(request->pipeline),
        .traceparent = optional_text(request->traceparent),
        .producer = encode_producer(request, clients_name),
        .job = optional_text(request->job),
        .bypass_cache = request->bypass_cache,
    };
    const bool client_numbers = is_numbered_by_client(&header, clients_name);
    request_put_header(&call->record, &header);
    for (size_t i = 0; i < request->item_count; i++) {
        const enum carpool_status status = put_item(call, &request->items[i], client_numbers);
        if (status != CARPOOL_OK) {
            return status;
        }
        put_message_id(&call->message_ids, i, request->items[i].message_id);
    }
    return call->record.size > CARPOOL_MAX_REQUEST_BYTES ? CARPOOL_TOO_LARGE : CARPOOL_OK;
}
