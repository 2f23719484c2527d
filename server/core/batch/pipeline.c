#include "server/core/batch/pipeline.h"

#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/cache/state.h"

static void lane_init(struct lane *lane, struct pipeline *pipeline, enum batch_kind kind)
{
    const struct pipeline_settings *settings = pipeline->settings;
    /* Keys are identified strictly in arrival order, since that becomes the order of writes. */
    const bool in_order = kind == BATCH_IDENTIFY;
    *lane = (struct lane){
        .pipeline = pipeline,
        .kind = kind,
        .counters =
            &pipeline->counters.lanes[kind == BATCH_READ ? DIRECTION_READ : DIRECTION_WRITE],
        .most_in_flight = in_order ? 1 : settings->max_concurrency,
        .size_limit = settings->batch_size,
    };
    list_init(&lane->link);
    list_init(&lane->waiting_calls);
    list_init(&lane->admitted_calls);
    list_init(&lane->retries);
    list_init(&lane->aside);
    queue_init(&lane->queue, in_order ? NULL : &pipeline->partitioning, kind == BATCH_WRITE,
               settings->batch_size);
}

static void use_schema(struct pipeline *pipeline, const struct schema *schema)
{
    pipeline->schema = schema;
    pipeline->writes.most_in_flight = schema->is_serial ? 1 : pipeline->settings->max_concurrency;
    pipeline->scratch =
        memory_resize(pipeline->scratch, (schema->field_count + 1) * sizeof(struct cell));
}

struct pipeline *pipeline_new(struct core *core, const struct pipeline_settings *settings,
                              const struct schema *schema, struct handler *handler, char **error)
{
    struct pipeline *pipeline = memory_new(1, sizeof *pipeline);
    pipeline->core = core;
    pipeline->settings = settings;
    pipeline->name = text_of(settings->name);
    pipeline->counters.name = settings->name;
    pipeline->handler = handler;
    lane_init(&pipeline->reads, pipeline, BATCH_READ);
    lane_init(&pipeline->writes, pipeline, BATCH_WRITE);
    lane_init(&pipeline->identify, pipeline, BATCH_IDENTIFY);
    use_schema(pipeline, schema);
    *error = partitioning_init(&pipeline->partitioning, settings, schema);
    if (*error != NULL) {
        pipeline_free(pipeline);
        return NULL;
    }
    handler->pipeline = pipeline;
    return pipeline;
}

static void free_emptied_retries(struct lane *lane)
{
    LIST_EACH (link, &lane->retries) {
        batch_free(CONTAINER_OF(link, struct batch, link));
    }
}

void pipeline_free(struct pipeline *pipeline)
{
    free_emptied_retries(&pipeline->reads);
    free_emptied_retries(&pipeline->writes);
    free_emptied_retries(&pipeline->identify);
    if (pipeline->cache != NULL) {
        cache_free(pipeline->cache);
    }
    buffer_free(&pipeline->dependents);
    partitioning_free(&pipeline->partitioning);
    key_index_free(&pipeline->holders);
    free(pipeline->scratch);
    free(pipeline);
}

void lane_activate(struct lane *lane)
{
    if (list_is_empty(&lane->link)) {
        list_append(&lane->pipeline->core->active_lanes, &lane->link);
    }
}

void lane_enqueue(struct lane *lane, struct item *item)
{
    queue_add(&lane->queue, item);
    lane_activate(lane);
}

bool lane_has_work(const struct lane *lane)
{
    return !queue_is_empty(&lane->queue) || !list_is_empty(&lane->retries) ||
           !list_is_empty(&lane->aside) || !list_is_empty(&lane->waiting_calls) ||
           (lane->kind == BATCH_READ && lane->pipeline->check_wanted);
}

void handler_set_schema(struct handler *handler, const struct schema *schema)
{
    struct pipeline *pipeline = handler->pipeline;
    pipeline->generation++;
    if (!schema_keys_match(pipeline->schema, schema)) {
        pipeline->key_generation = pipeline->generation;
    }
    use_schema(pipeline, schema);
    partitioning_follow(&pipeline->partitioning, schema);
    cache_link_writers(pipeline->core);
    if (pipeline->cache != NULL) {
        cache_forget_all(pipeline->cache);
    }
}

void handler_verify_soon(struct handler *handler)
{
    handler->pipeline->check_wanted = true;
    lane_activate(&handler->pipeline->reads);
}
