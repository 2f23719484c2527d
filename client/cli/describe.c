/* carpool describe */
#include <inttypes.h>

#include "client/cli/commands.h"
#include "client/cli/common/description.h"
#include "proto/base/text.h"
#include "proto/json/write.h"

static struct carpool_text text_in(struct carpool_row row, const char *name)
{
    const struct carpool_text text = description_member(row, name).text;
    return text.size > 0 ? text : text_of("");
}

static const char *use_of(struct carpool_row settings)
{
    if (description_says(settings, "jobs")) {
        return "jobs";
    }
    if (!description_says(settings, "writable")) {
        return "reads";
    }
    return description_says(settings, "readable") ? "reads and writes" : "writes";
}

static void put_settings(struct buffer *out, struct carpool_row settings)
{
    static const char *const numbers[] = {
        "batch_size", "max_concurrency", "capacity", "timeout_ms", "max_delay_us", "partitions",
    };
    const struct carpool_text source = text_in(settings, "source");
    buffer_printf(out, "%.*s: %.*s%s%.*s, for %s\n  ", TEXT_ARGS(text_in(settings, "name")),
                  TEXT_ARGS(text_in(settings, "kind")), source.size > 0 ? " " : "",
                  TEXT_ARGS(source), use_of(settings));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_printf(out, "%s %" PRId64 ", ", numbers[i],
                      description_member(settings, numbers[i]).integer);
    }
    buffer_printf(out, "when_full %.*s\n", TEXT_ARGS(text_in(settings, "when_full")));
    const struct carpool_text reason = text_in(settings, "stepwise_because");
    if (reason.size > 0) {
        buffer_printf(out, "  writes stepwise%s, because of %.*s\n",
                      description_says(settings, "serial") ? " and one batch at a time" : "",
                      TEXT_ARGS(reason));
    }
}

static void put_cache(struct buffer *out, struct carpool_row settings)
{
    static const char *const numbers[] = {
        "cache_ttl_ms",  "cache_hits",  "cache_misses", "cache_evictions",
        "cache_entries", "cache_bytes", "feed_lag_us",
    };
    const struct carpool_text cache = text_in(settings, "cache");
    if (cache.size == 0 || text_is(cache, "off")) {
        return;
    }
    buffer_printf(out, "  cache %.*s, invalidate %.*s, %s", TEXT_ARGS(cache),
                  TEXT_ARGS(text_in(settings, "cache_invalidate")),
                  description_says(settings, "cache_live") ? "live" : "not live");
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const struct carpool_value value = description_member(settings, numbers[i]);
        if (value.type == CARPOOL_INTEGER) {
            buffer_printf(out, ", %s %" PRId64, numbers[i], value.integer);
        }
    }
    buffer_append_string(out, "\n");
}

static int widest(struct carpool_rows fields, const char *member)
{
    size_t width = 0;
    struct carpool_row field;
    while (carpool_rows_next(&fields, &field)) {
        const size_t size = text_in(field, member).size;
        width = size > width ? size : width;
    }
    return (int)width;
}

static void put_traits(struct buffer *out, struct carpool_row field)
{
    static const char *const flags[] = {
        "key", "version", "partition", "input", "output", "nullable", "has_default",
    };
    static const char *const bounds[] = {"min", "max"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (description_says(field, flags[i])) {
            buffer_printf(out, " %s", flags[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        const struct carpool_text bound = text_in(field, bounds[i]);
        if (bound.size > 0) {
            buffer_printf(out, " %s=%.*s", bounds[i], TEXT_ARGS(bound));
        }
    }
}

static void put_table(struct buffer *out, struct carpool_rows rows)
{
    struct carpool_row row;
    if (carpool_rows_next(&rows, &row)) {
        put_settings(out, row);
        put_cache(out, row);
    }
    const int name_width = widest(rows, "name");
    const int type_width = widest(rows, "sql_type");
    while (carpool_rows_next(&rows, &row)) {
        buffer_printf(out, "  %-*.*s  %-*.*s ", name_width, TEXT_ARGS(text_in(row, "name")),
                      type_width, TEXT_ARGS(text_in(row, "sql_type")));
        put_traits(out, row);
        buffer_append_string(out, "\n");
    }
}

static void print_pipelines(struct carpool_results results, bool as_json)
{
    struct buffer out = {0};
    struct carpool_result result;
    while (carpool_results_next(&results, &result)) {
        if (as_json) {
            json_put_description(&out, result.rows);
        } else {
            put_table(&out, result.rows);
        }
        buffer_append_string(&out, as_json || results.size > 0 ? "\n" : "");
        output_write(&out, stdout);
    }
    buffer_free(&out);
}

enum exit_code describe_run(struct carpool_client *client, const struct arguments *arguments)
{
    const struct carpool_request request = {
        .kind = CARPOOL_DESCRIBE,
        .pipeline = arguments->pipeline,
    };
    struct carpool_reply reply = {0};
    const bool is_answered = output_call(client, &request, &reply);
    print_pipelines(reply.answer.results, arguments->json);
    carpool_reply_free(&reply);
    return is_answered ? EXIT_DONE : EXIT_FAILED;
}
