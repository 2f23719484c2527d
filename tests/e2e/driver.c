/* Puts the C client within reach of the Python tests: driver --shm PATH | --grpc HOST:PORT.
 * Further options come from the environment: see `main`.
 *
 * Each line of input is a request, submitted at once and in order. Each line of output is an
 * answer, with its request's tag. A value's member names its type, and those types that are bytes
 * travel in hex, so that nothing is converted on the way.
 *
 *   {"tag": 1, "kind": 1, "pipeline": "p", "timeout_ms": 0, "traceparent": "", "items": [
 *     {"op": "upsert", "return_row": 1, "expected": {"integer": 3},
 *      "fields": [{"name": "id", "integer": 7}, {"name": "note", "text": "6869"}]}]}
 *   A request may also have "producer", "job" and "bypass_cache"; an item "sequence" or
 * "message_id".
 *   {"tag": 1, "status": "OK", "results": [{"status": "OK", "rows": [[{"name": "id", ...}]]}]}
 */
#include <assert.h>
#include <inttypes.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#include "client/cli/common/items.h"
#include "client/cli/put/lines.h"
#include "proto/base/text.h"
#include "proto/json/write.h"
#include "proto/record/row.h"

static const char *const type_names[CARPOOL_TYPE_COUNT] = {
    "null", "integer", "boolean", "decimal", "text", "bytes", "json",
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        (void)fprintf(stderr, "driver: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* ---- Answers ---- */

static void put_field(struct buffer *out, const struct carpool_field *field)
{
    const struct carpool_value *value = &field->value;
    buffer_append_string(out, "{\"name\":");
    json_put_string(out, field->name);
    buffer_printf(out, ",\"%s\":", type_names[value->type]);
    if (value->type == CARPOOL_NULL || value_is_integral(value->type)) {
        buffer_printf(out, "%" PRId64 "}", value->integer);
        return;
    }
    buffer_append_string(out, "\"");
    const size_t size = 2 * value->text.size + 1;
    char *hex = buffer_extend(out, size);
    assert(hex != NULL);
    sodium_bin2hex(hex, size, (const unsigned char *)value->text.data, value->text.size);
    hex[size - 1] = '"';
    buffer_append_string(out, "}");
}

static void put_rows(struct buffer *out, struct carpool_rows rows)
{
    struct carpool_row row;
    while (carpool_rows_next(&rows, &row)) {
        buffer_append_string(out, "[");
        struct carpool_field field;
        while (carpool_row_next(&row, &field)) {
            put_field(out, &field);
            buffer_append_string(out, row.size > 0 ? "," : "");
        }
        buffer_append_string(out, rows.size > 0 ? "]," : "]");
    }
}

static void put_outcome(struct buffer *out, const struct carpool_outcome *outcome)
{
    buffer_printf(out, "{\"status\":\"%s\"", carpool_status_name(outcome->status));
    json_put_optional_member(out, "message", outcome->message);
    json_put_optional_member(out, "field", outcome->field);
    json_put_optional_member(out, "sqlstate", outcome->sqlstate);
}

static void print_answer(void *tag, const struct carpool_answer *answer)
{
    struct buffer out = {0};
    put_outcome(&out, &answer->outcome);
    buffer_printf(&out, ",\"tag\":%" PRIuPTR ",\"results\":[", (uintptr_t)tag);
    struct carpool_results results = answer->results;
    struct carpool_result result;
    while (carpool_results_next(&results, &result)) {
        put_outcome(&out, &result.outcome);
        buffer_append_string(&out, ",\"rows\":[");
        put_rows(&out, result.rows);
        buffer_append_string(&out, results.size > 0 ? "]}," : "]}");
    }
    buffer_append_string(&out, "]}");
    require(!out.failed && puts(buffer_string(&out)) >= 0, "cannot print an answer");
    buffer_free(&out);
}

/* ---- Requests ---- */

struct reading {
    struct carpool_request request;
    uintptr_t tag;
    char member[16];
    int depth; /* of objects: 1 in the request, 2 in an item, 3 in a field or expected version */
    bool is_expected;
    struct carpool_field field;
    struct items items;
    /* Sized up front for the whole line, so that what points into them stays good. */
    char *texts;
    struct carpool_value *expected_versions;
    int64_t *sequences;
};

static bool is_at(const struct reading *reading, const char *member)
{
    return strcmp(reading->member, member) == 0;
}

static int on_member(void *context, const unsigned char *name, size_t size)
{
    struct reading *reading = context;
    (void)snprintf(reading->member, sizeof reading->member, "%.*s", (int)size, name);
    for (enum carpool_type type = 0; type < CARPOOL_TYPE_COUNT; type++) {
        if (is_at(reading, type_names[type])) {
            reading->field.value.type = type;
        }
    }
    return 1;
}

static struct carpool_item *last_item(struct reading *reading)
{
    const struct buffer *items = &reading->items.items;
    return (struct carpool_item *)(items->data + items->size) - 1;
}

/* yajl's own conversion refuses the lowest integer. */
static int on_number(void *context, const char *digits, size_t size)
{
    struct reading *reading = context;
    char copy[24];
    (void)snprintf(copy, sizeof copy, "%.*s", (int)size, digits);
    const int64_t integer = strtoll(copy, NULL, 10);
    if (is_at(reading, "tag")) {
        reading->tag = (uintptr_t)integer;
    } else if (is_at(reading, "kind")) {
        reading->request.kind = (enum carpool_kind)integer;
    } else if (is_at(reading, "timeout_ms")) {
        reading->request.timeout_ms = (uint32_t)integer;
    } else if (is_at(reading, "return_row")) {
        last_item(reading)->return_row = integer != 0;
    } else if (is_at(reading, "bypass_cache")) {
        reading->request.bypass_cache = integer != 0;
    } else if (is_at(reading, "sequence")) {
        *reading->sequences = integer;
        last_item(reading)->sequence = reading->sequences++;
    } else {
        reading->field.value.integer = integer;
    }
    return 1;
}

static int on_string(void *context, const unsigned char *string, size_t size)
{
    struct reading *reading = context;
    struct carpool_text text = {memcpy(reading->texts, string, size), size};
    if (is_at(reading, "pipeline")) {
        reading->request.pipeline = text.data;
    } else if (is_at(reading, "traceparent")) {
        reading->request.traceparent = text.data;
    } else if (is_at(reading, "producer")) {
        reading->request.producer = text.data;
    } else if (is_at(reading, "job")) {
        reading->request.job = text.data;
    } else if (is_at(reading, "message_id")) {
        last_item(reading)->message_id = text.data;
    } else if (is_at(reading, "op")) {
        last_item(reading)->op = CARPOOL_OP_COUNT;
        carpool_op_parse(text, &last_item(reading)->op);
    } else if (is_at(reading, "name")) {
        reading->field.name = text;
    } else {
        require(sodium_hex2bin((unsigned char *)reading->texts, size, (const char *)string, size,
                               NULL, &text.size, NULL) == 0,
                "a value is not hex");
        reading->field.value.text = text;
    }
    reading->texts += size + 1;
    return 1;
}

static int on_object(void *context)
{
    struct reading *reading = context;
    if (++reading->depth == 2) {
        items_begin(&reading->items, (struct carpool_item){0});
    }
    reading->is_expected = is_at(reading, "expected");
    reading->field = (struct carpool_field){0};
    return !reading->items.items.failed;
}

static int on_object_end(void *context)
{
    struct reading *reading = context;
    if (reading->depth-- != 3) {
        return 1;
    }
    if (reading->is_expected) {
        *reading->expected_versions = reading->field.value;
        last_item(reading)->expected_version = reading->expected_versions++;
    } else {
        items_add_field(&reading->items, reading->field);
    }
    return 1;
}

static void parse(struct reading *reading, struct carpool_text line)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_member,
        .yajl_end_map = on_object_end,
    };
    yajl_handle parser = yajl_alloc(&callbacks, NULL, reading);
    require(yajl_parse(parser, (const unsigned char *)line.data, line.size) == yajl_status_ok &&
                yajl_complete_parse(parser) == yajl_status_ok &&
                items_finish(&reading->items, &reading->request),
            "a line is not a request");
    yajl_free(parser);
}

static void submit_line(struct carpool_client *client, struct carpool_text line)
{
    char *texts = calloc(line.size + 1, 1);
    struct carpool_value *versions = calloc(line.size / sizeof "expected" + 1, sizeof *versions);
    int64_t *sequences = calloc(line.size / sizeof "sequence" + 1, sizeof *sequences);
    require(texts != NULL && versions != NULL && sequences != NULL, "out of memory");
    struct reading reading = {
        .texts = texts, .expected_versions = versions, .sequences = sequences};
    parse(&reading, line);
    void *tag = (void *)reading.tag; // NOLINT(performance-no-int-to-ptr): never followed
    const enum carpool_status status = carpool_submit(client, &reading.request, print_answer, tag);
    if (status != CARPOOL_OK) {
        const struct carpool_outcome outcome = {.status = status,
                                                .message = text_of("refused by carpool_submit")};
        print_answer(tag, &(struct carpool_answer){.outcome = outcome});
    }
    items_free(&reading.items);
    free(sequences);
    free(versions);
    free(texts);
}

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 4, "usage: driver --shm PATH | --grpc HOST:PORT [RECONNECT_MS]");
    const bool is_shm = strcmp(argv[1], "--shm") == 0;
    struct carpool_client *client = carpool_open(&(struct carpool_options){
        .shm = is_shm ? argv[2] : NULL,
        .grpc = is_shm ? NULL : argv[2],
        .reconnect_ms = argc == 4 ? (uint32_t)strtoul(argv[3], NULL, 10) : 0,
        .producer = getenv("DRIVER_PRODUCER"),
        .token = getenv("DRIVER_TOKEN"),
        .ca_file = getenv("DRIVER_CA"),
        .cert_file = getenv("DRIVER_CERT"),
        .key_file = getenv("DRIVER_KEY"),
    });
    require(client != NULL, "cannot make a client");
    struct lines lines = {.descriptor = STDIN_FILENO, .max_bytes = SIZE_MAX};
    struct carpool_text line;
    for (enum line_result result; (result = lines_take(&lines, &line)) != LINE_END;) {
        if (result == LINE_READY) {
            submit_line(client, line);
        } else {
            require(fflush(stdout) == 0 && lines_await(&lines, client), "cannot read or write");
        }
    }
    lines_free(&lines);
    carpool_close(client);
    return EXIT_SUCCESS;
}
