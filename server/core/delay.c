/* Answers SET_MAX_DELAY: changes how long a pipeline's writes, or one partition's, wait. */
#include "server/core/state.h"

struct delay_request {
    struct carpool_value delay_us;
    struct carpool_value partition;
};

static bool read_request(const struct item *item, struct delay_request *request,
                         struct checker *checker)
{
    struct carpool_text source = {item->source, item->source_size};
    struct request_item given;
    if (!request_next_item(&source, &given) ||
        !carpool_row_find(given.row, "delay_us", &request->delay_us)) {
        return checker_refuse(checker, text_of("delay_us"), "", "is missing");
    }
    if (!carpool_row_find(given.row, "partition", &request->partition)) {
        request->partition.type = CARPOOL_NULL;
    }
    return true;
}

static bool apply(struct pipeline *pipeline, const struct delay_request *request,
                  struct checker *checker)
{
    const struct field name_field = {.name = text_of("partition"), .type = FIELD_TEXT};
    const struct carpool_value *delay = &request->delay_us;
    struct cell name = {0};
    if (!convert_value(checker, &name_field, &request->partition, &name)) {
        return false;
    }
    const bool removes = name.form != CELL_NULL && delay->type == CARPOOL_NULL;
    if (!removes && (delay->type != CARPOOL_INTEGER || delay->integer < 0 ||
                     delay->integer >= pipeline->settings->timeout_us)) {
        return checker_refuse(checker, text_of("delay_us"), "",
                              "must be an integer from 0 to below the pipeline's timeout");
    }
    if (name.form == CELL_NULL) {
        pipeline->partitioning.default_delay_us = delay->integer;
        return true;
    }
    return partitioning_set_delay(&pipeline->partitioning, pipeline->schema, cell_text(&name),
                                  removes ? -1 : delay->integer, checker);
}

void delay_answer(struct pipeline *pipeline, struct call *call)
{
    if (call->item_count != 1 || !pipeline->schema->writable) {
        call_refuse(call, CARPOOL_INVALID, "%s",
                    call->item_count != 1
                        ? "setting a delay takes exactly one item"
                        : "only writes are delayed, and this pipeline takes none");
        return;
    }
    struct checker checker = {.arena = &call->arena};
    struct delay_request request = {0};
    if (read_request(call->items, &request, &checker) && apply(pipeline, &request, &checker)) {
        queue_reschedule(&pipeline->writes.queue);
    } else {
        item_set_outcome(call->items, &checker.problem);
    }
    call_answer(call);
}
