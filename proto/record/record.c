#include "proto/record/record.h"

#include "proto/base/text.h"

enum extension {
    EXTENSION_TRACEPARENT = 1,
    EXTENSION_PRODUCER = 2,
    EXTENSION_JOB = 3,
    EXTENSION_BYPASS_CACHE = 4, /* empty */
};

enum {
    ITEM_RETURN_ROW = 1 << 0,
    ITEM_HAS_EXPECTED = 1 << 1,
    ITEM_HAS_SEQUENCE = 1 << 2,
};

enum {
    ANSWER_BARE = 1 << 0,
    ANSWER_MANY = 1 << 1,
};

enum {
    OUTCOME_HAS_TEXTS = 1 << 7,
};

struct [[gnu::packed]] request_header {
    uint64_t tag;
    uint32_t item_count;
    uint32_t timeout_ms;
    uint8_t kind;
    uint8_t extension_count;
};

struct [[gnu::packed]] answer_header {
    uint64_t tag;
    uint32_t result_count;
    uint8_t flags;
};

static void put_extension(struct buffer *out, bool is_present, enum extension type,
                          struct carpool_text body)
{
    if (is_present) {
        wire_put_byte(out, type);
        wire_put_text(out, body);
    }
}

void request_put_header(struct buffer *out, const struct request *request)
{
    const bool has_trace = request->traceparent.size > 0;
    const bool has_producer = request->producer.size > 0;
    const bool has_job = request->job.size > 0;
    const struct request_header header = {
        .tag = request->tag,
        .item_count = request->item_count,
        .timeout_ms = request->timeout_ms,
        .kind = (uint8_t)request->kind,
        .extension_count = has_trace + has_producer + has_job + request->bypass_cache,
    };
    buffer_append(out, &header, sizeof header);
    wire_put_name(out, request->pipeline);
    put_extension(out, has_trace, EXTENSION_TRACEPARENT, request->traceparent);
    put_extension(out, has_producer, EXTENSION_PRODUCER, request->producer);
    put_extension(out, has_job, EXTENSION_JOB, request->job);
    put_extension(out, request->bypass_cache, EXTENSION_BYPASS_CACHE, (struct carpool_text){0});
}

void request_set_item_count(struct buffer *out, size_t start, uint32_t item_count)
{
    buffer_patch(out, start + offsetof(struct request_header, item_count), &item_count,
                 sizeof item_count);
}

void request_put_item(struct buffer *out, const struct request_item *item)
{
    const uint8_t head[] = {
        item->op < CARPOOL_OP_COUNT ? item->op : CARPOOL_OP_COUNT,
        (item->return_row ? ITEM_RETURN_ROW : 0) | (item->has_expected ? ITEM_HAS_EXPECTED : 0) |
            (item->has_sequence ? ITEM_HAS_SEQUENCE : 0),
    };
    buffer_append(out, head, sizeof head);
    if (item->has_sequence) {
        buffer_append(out, &item->sequence, sizeof item->sequence);
    }
    if (item->has_expected) {
        row_put_field(out, (struct carpool_text){0}, &item->expected);
    }
}

static bool take_extension(struct carpool_text *rest, struct request *request)
{
    uint8_t type = 0;
    struct carpool_text body;
    if (!wire_take(rest, &type, sizeof type) || !wire_take_text(rest, &body)) {
        return false;
    }
    if (type == EXTENSION_TRACEPARENT) {
        request->traceparent = body;
    } else if (type == EXTENSION_PRODUCER) {
        request->producer = body;
    } else if (type == EXTENSION_JOB) {
        request->job = body;
    } else if (type == EXTENSION_BYPASS_CACHE) {
        request->bypass_cache = true;
    }
    return true;
}

bool request_read(struct carpool_text record, struct request *request)
{
    struct request_header header = {0};
    const bool has_header = wire_take(&record, &header, sizeof header);
    *request = (struct request){
        .tag = header.tag,
        .kind = header.kind,
        .timeout_ms = header.timeout_ms,
        .item_count = header.item_count,
    };
    if (!has_header || !wire_take_name(&record, &request->pipeline)) {
        return false;
    }
    for (uint8_t i = 0; i < header.extension_count; i++) {
        if (!take_extension(&record, request)) {
            return false;
        }
    }
    request->items = record;
    return true;
}

static bool take_expected(struct carpool_text *rest, struct carpool_value *expected)
{
    struct carpool_row fields = {rest->data, rest->size};
    struct carpool_field field;
    if (!carpool_row_next(&fields, &field)) {
        return false;
    }
    *expected = field.value;
    *rest = (struct carpool_text){fields.data, fields.size};
    return true;
}

bool request_next_item(struct carpool_text *items, struct request_item *item)
{
    uint8_t head[2];
    if (!wire_take(items, head, sizeof head)) {
        return false;
    }
    item->op = head[0];
    item->return_row = (head[1] & ITEM_RETURN_ROW) != 0;
    item->has_expected = (head[1] & ITEM_HAS_EXPECTED) != 0;
    item->has_sequence = (head[1] & ITEM_HAS_SEQUENCE) != 0;
    if (item->has_sequence && !wire_take(items, &item->sequence, sizeof item->sequence)) {
        return false;
    }
    if (item->has_expected && !take_expected(items, &item->expected)) {
        return false;
    }
    struct carpool_text fields;
    if (!wire_take_text(items, &fields)) {
        return false;
    }
    item->row = (struct carpool_row){fields.data, fields.size};
    return true;
}

static void put_outcome(struct buffer *out, const struct carpool_outcome *outcome)
{
    if (outcome->message.size + outcome->field.size + outcome->sqlstate.size == 0) {
        wire_put_byte(out, (uint8_t)outcome->status);
        return;
    }
    wire_put_byte(out, (uint8_t)outcome->status | OUTCOME_HAS_TEXTS);
    wire_put_text(out, outcome->message);
    wire_put_text(out, outcome->field);
    wire_put_text(out, outcome->sqlstate);
}

static bool take_outcome(struct carpool_text *rest, struct carpool_outcome *outcome)
{
    uint8_t byte = 0;
    if (!wire_take(rest, &byte, sizeof byte)) {
        return false;
    }
    *outcome = (struct carpool_outcome){.status = byte & ~OUTCOME_HAS_TEXTS};
    if (outcome->status >= CARPOOL_STATUS_COUNT) {
        return false;
    }
    if ((byte & OUTCOME_HAS_TEXTS) == 0) {
        return true;
    }
    return wire_take_text(rest, &outcome->message) && wire_take_text(rest, &outcome->field) &&
           wire_take_text(rest, &outcome->sqlstate);
}

void answer_put_header(struct buffer *out, uint64_t tag, const struct carpool_answer *answer)
{
    const struct answer_header header = {
        .tag = tag,
        .result_count = answer->result_count,
        .flags = (answer->bare ? ANSWER_BARE : 0) | (answer->many ? ANSWER_MANY : 0),
    };
    buffer_append(out, &header, sizeof header);
    put_outcome(out, &answer->outcome);
}

void answer_put_failure(struct buffer *out, uint64_t tag, enum carpool_status status,
                        const char *message)
{
    const struct carpool_answer answer = {
        .outcome = {.status = status, .message = text_of(message)},
    };
    answer_put_header(out, tag, &answer);
}

void answer_put_result(struct buffer *out, const struct carpool_result *result)
{
    put_outcome(out, &result->outcome);
    wire_put_text(out, (struct carpool_text){result->rows.data, result->rows.size});
}

size_t answer_begin_result(struct buffer *out, const struct carpool_outcome *outcome)
{
    put_outcome(out, outcome);
    return wire_begin_text(out);
}

void answer_end_result(struct buffer *out, size_t start)
{
    wire_end_text(out, start);
}

bool answer_read(struct carpool_text record, uint64_t *tag, struct carpool_answer *answer)
{
    struct answer_header header;
    if (!wire_take(&record, &header, sizeof header) || !take_outcome(&record, &answer->outcome)) {
        return false;
    }
    *tag = header.tag;
    answer->bare = (header.flags & ANSWER_BARE) != 0;
    answer->many = (header.flags & ANSWER_MANY) != 0;
    answer->result_count = header.result_count;
    answer->results = (struct carpool_results){record.data, record.size};
    return true;
}

bool carpool_results_next(struct carpool_results *results, struct carpool_result *result)
{
    struct carpool_text rest = {results->data, results->size};
    struct carpool_text rows;
    if (!take_outcome(&rest, &result->outcome) || !wire_take_text(&rest, &rows)) {
        return false;
    }
    result->rows = (struct carpool_rows){rows.data, rows.size};
    *results = (struct carpool_results){rest.data, rest.size};
    return true;
}
