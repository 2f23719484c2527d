#include "server/core/service.h"

#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/batch/pipeline.h"
#include "server/core/call/bind.h"

int64_t service_timeout_us(const struct call *call)
{
    const int64_t own_us = (int64_t)call->request.timeout_ms * 1000;
    return own_us > 0 && own_us < SERVICE_TIMEOUT_US ? own_us : SERVICE_TIMEOUT_US;
}

struct carpool_outcome service_bind(struct call *call, const struct schema *schema)
{
    struct cell *scratch = memory_new(schema->field_count + 1U, sizeof *scratch);
    struct carpool_outcome problem;
    const bool fits = bind_item(call->items, schema, scratch, &problem);
    free(scratch);
    return fits ? outcome_of(CARPOOL_OK, "") : problem;
}

static void set_result(struct call *call, struct carpool_outcome outcome,
                       struct carpool_text fields)
{
    struct buffer *out = call->prepared != NULL ? call->prepared : call_prepare_answer(call);
    buffer_clear(out);
    answer_put_header(out, call->request.tag, &(struct carpool_answer){.result_count = 1});
    const size_t result = answer_begin_result(out, &outcome);
    if (outcome.status == CARPOOL_OK) {
        wire_put_text(out, fields);
    }
    answer_end_result(out, result);
    memory_require(!out->failed);
    call->answer_bytes = out->size;
    if (call->item_count > 0) {
        call->items->status = outcome.status; /* for its span */
    }
}

void service_set_row(struct call *call, struct carpool_text fields)
{
    call->answer_bytes = 0;
    const enum carpool_status room = call_claim_rows(call, fields.size);
    const char *message = room == CARPOOL_OK ? "" : "too many large answers are on their way";
    set_result(call, outcome_of(room, message), fields);
}

void service_set_failure(struct call *call, struct carpool_outcome failure)
{
    set_result(call, failure, text_of(""));
}

void service_hand_back(struct call *call)
{
    call_answer(call);
}
