/* Answers DESCRIBE: for each pipeline a row of its settings, then a row for each field. */
#include "server/base/memory.h"
#include "server/core/cache/state.h"
#include "server/core/state.h"

static void put_text(struct buffer *out, const char *name, struct carpool_text text)
{
    row_put_field(out, text_of(name), &(struct carpool_value){.type = CARPOOL_TEXT, .text = text});
}

static void put_integer(struct buffer *out, const char *name, int64_t integer)
{
    row_put_field(out, text_of(name),
                  &(struct carpool_value){.type = CARPOOL_INTEGER, .integer = integer});
}

static void put_flag(struct buffer *out, const char *name, bool flag)
{
    row_put_field(out, text_of(name),
                  &(struct carpool_value){.type = CARPOOL_BOOLEAN, .integer = flag});
}

/* The user's rule, or failing that the end of an integer type's range. */
static void put_bound(struct buffer *out, const char *name, const struct field *field,
                      const char *rule, int64_t end)
{
    char digits[INTEGER_DIGITS];
    struct carpool_value value = {.type = CARPOOL_DECIMAL};
    if (rule != NULL) {
        value.text = text_of(rule);
    } else if (field->type == FIELD_INTEGER) {
        value.text = text_of_integer(end, digits);
    } else {
        value.type = CARPOOL_NULL;
    }
    row_put_field(out, text_of(name), &value);
}

static void put_cache(struct buffer *out, struct cache *cache)
{
    if (cache == NULL) {
        put_text(out, "cache", text_of("off"));
        return;
    }
    const struct cache_counters *counters = cache->counters;
    cache_count(cache);
    put_text(out, "cache", text_of(cache->shared != NULL ? "redis" : "memory"));
    put_text(out, "cache_invalidate", text_of(cache->settings->follows_feed ? "wal" : "ttl"));
    put_flag(out, "cache_live", counters->live);
    put_integer(out, "cache_ttl_ms", cache->settings->ttl_us / 1000);
    put_integer(out, "cache_hits", (int64_t)counters->hits);
    put_integer(out, "cache_misses", (int64_t)counters->misses);
    put_integer(out, "cache_evictions", (int64_t)counters->evictions);
    put_integer(out, "cache_entries", (int64_t)counters->entries);
    put_integer(out, "cache_bytes", (int64_t)counters->bytes);
    put_integer(out, "feed_lag_us", (int64_t)counters->feed_lag_us);
}

static void put_settings(struct buffer *out, const struct pipeline *pipeline)
{
    static const char *const kinds[] = {[SCHEMA_TABLE] = "table",
                                        [SCHEMA_QUERY] = "query",
                                        [SCHEMA_COMMAND] = "command",
                                        [SCHEMA_PLUGIN] = "plugin"};
    const struct schema *schema = pipeline->schema;
    const struct pipeline_settings *settings = pipeline->settings;
    const bool runs_jobs = pipeline->jobs != NULL;
    const size_t row = row_begin(out);
    put_text(out, "name", pipeline->name);
    put_text(out, "kind", text_of(kinds[schema->kind]));
    put_text(out, "source", text_of(schema->source));
    put_flag(out, "readable", schema->readable);
    put_flag(out, "writable", schema->writable);
    put_flag(out, "bare", schema->bare);
    put_flag(out, "many", schema->many);
    put_flag(out, "jobs", runs_jobs);
    put_integer(out, "batch_size", settings->batch_size);
    put_integer(out, "max_concurrency", settings->max_concurrency);
    put_integer(out, "capacity", runs_jobs ? pipeline->job_capacity : settings->capacity);
    put_text(out, "when_full", text_of(settings->when_full == WHEN_FULL_WAIT ? "wait" : "fail"));
    put_integer(out, "timeout_ms", settings->timeout_us / 1000);
    put_integer(out, "max_delay_us", pipeline->partitioning.default_delay_us);
    put_integer(out, "partitions", settings->partitions);
    put_cache(out, pipeline->cache);
    const bool is_stepwise = schema->stepwise_reason != NULL;
    put_text(out, "batch_mode", text_of(is_stepwise ? "stepwise" : "merged"));
    put_text(out, "stepwise_because", text_of(is_stepwise ? schema->stepwise_reason : ""));
    put_flag(out, "serial", schema->is_serial);
    row_end(out, row);
}

static void put_field(struct buffer *out, const struct pipeline *pipeline, uint16_t number)
{
    const struct schema *schema = pipeline->schema;
    const struct field *field = &schema->fields[number];
    const size_t row = row_begin(out);
    put_text(out, "name", field->name);
    put_text(out, "type", text_of(field_type_name(field->type)));
    put_text(out, "sql_type", text_of(field->sql_type));
    put_flag(out, "key", number < schema->key_count);
    put_flag(out, "version", number == schema->version);
    put_flag(out, "partition", partitioning_uses(&pipeline->partitioning, number));
    put_flag(out, "input", field->input);
    put_flag(out, "output", field->output);
    put_flag(out, "nullable", field->nullable);
    put_flag(out, "has_default", field->has_default);
    put_bound(out, "min", field, field->min, field->lowest);
    put_bound(out, "max", field, field->max, field->highest);
    put_text(out, "example", text_of(field->example != NULL ? field->example : ""));
    if (field->is_local_time) {
        put_flag(out, "local_time", true);
    }
    row_end(out, row);
}

void describe_answer(struct call *call, struct pipeline *const *pipelines, size_t count)
{
    struct buffer *out = call_prepare_answer(call);
    const struct carpool_answer answer = {.many = true, .result_count = (uint32_t)count};
    answer_put_header(out, call->request.tag, &answer);
    for (size_t i = 0; i < count; i++) {
        const size_t result = answer_begin_result(out, &answer.outcome);
        put_settings(out, pipelines[i]);
        for (uint16_t field = 0; field < pipelines[i]->schema->field_count; field++) {
            put_field(out, pipelines[i], field);
        }
        answer_end_result(out, result);
    }
    memory_require(!out->failed);

    call->answer_bytes = out->size;
    call_answer(call);
}
