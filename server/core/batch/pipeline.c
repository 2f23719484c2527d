#include "server/core/batch/pipeline.h"

#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/batch/batch.h"

static void lane_init(struct lane *lane, struct pipeline *pipeline, enum batch_kind kind)
{
    const struct pipeline_settings *settings = pipeline->settings;
    *lane = (struct lane){
        .pipeline = pipeline,
        .kind = kind,
        .counters =
            &pipeline->counters.lanes[kind == BATCH_READ ? DIRECTION_READ : DIRECTION_WRITE],
        .tuning = tuning_new(settings->batch_size),
    };
    list_init(&lane->link);
    list_init(&lane->waiting_calls);
    list_init(&lane->admitted_calls);
    list_init(&lane->retries);
    list_init(&lane->aside);
    queue_init(&lane->queue, kind == BATCH_IDENTIFY ? NULL : &pipeline->partitioning,
               kind == BATCH_WRITE, settings->batch_size);
}

static void use_schema(struct pipeline *pipeline, const struct schema *schema)
{
    pipeline->schema = schema;
    pipeline->scratch =
        memory_resize(pipeline->scratch, (schema->field_count + 1) * sizeof(struct cell));
}

struct pipeline *pipeline_new(struct scheduler *scheduler, const struct pipeline_settings *settings,
                              const struct schema *schema, struct handler *handler, char **error)
{
    struct pipeline *pipeline = memory_new(1, sizeof *pipeline);
    pipeline->scheduler = scheduler;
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
        struct lane_batch *batch = CONTAINER_OF(link, struct lane_batch, link);
        batch_move(batch, BATCH_HELD);
        batch_move(batch, BATCH_ENDED);
    }
}

void pipeline_free(struct pipeline *pipeline)
{
    free_emptied_retries(&pipeline->reads);
    free_emptied_retries(&pipeline->writes);
    free_emptied_retries(&pipeline->identify);
    buffer_free(&pipeline->dependents);
    partitioning_free(&pipeline->partitioning);
    key_index_free(&pipeline->first_writes);
    free(pipeline->scratch);
    free(pipeline);
}

void lane_activate(struct lane *lane)
{
    if (list_is_empty(&lane->link)) {
        list_append(&lane->pipeline->scheduler->active_lanes, &lane->link);
    }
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
    if (pipeline->scheduler->cache_hooks != NULL) {
        pipeline->scheduler->cache_hooks->note_schema(pipeline);
    }
}

void handler_verify_soon(struct handler *handler)
{
    handler->pipeline->check_wanted = true;
    lane_activate(&handler->pipeline->reads);
}
