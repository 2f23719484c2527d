#include "client/c/calls/in_doubt.h"

#include "proto/base/text.h"
#include "proto/record/record.h"
#include "proto/record/status_class.h"

#define DOUBT_MESSAGE "an earlier send may have taken effect; the latest was "

bool status_denies_effect(enum carpool_status status)
{
    return status_class_of(status) == STATUS_CALLER_ERROR ||
           status_class_of(status) == STATUS_TRANSIENT;
}

/* The outcome then borrows from `message`. */
static void make_unknown(struct carpool_outcome *outcome, struct buffer *message)
{
    buffer_clear(message);
    buffer_printf(message, DOUBT_MESSAGE "%s: ", carpool_status_name(outcome->status));
    buffer_append(message, outcome->message.data, outcome->message.size);
    outcome->status = CARPOOL_UNKNOWN;
    outcome->message = message->failed ? text_of("") : buffer_text(message);
}

static void rewrite_results(struct carpool_results results, struct buffer *out)
{
    struct buffer message = {0};
    struct carpool_result result;
    while (carpool_results_next(&results, &result)) {
        if (status_denies_effect(result.outcome.status)) {
            make_unknown(&result.outcome, &message);
        }
        answer_put_result(out, &result);
    }
    buffer_free(&message);
}

void in_doubt_rewrite(struct carpool_answer *answer, struct buffer *scratch)
{
    if (answer->outcome.status != CARPOOL_OK) {
        make_unknown(&answer->outcome, scratch);
        return;
    }
    buffer_clear(scratch);
    rewrite_results(answer->results, scratch);
    answer->results = (struct carpool_results){scratch->data, scratch->size};
    if (scratch->failed) {
        *answer = (struct carpool_answer){
            .outcome = outcome_of(CARPOOL_UNKNOWN, "no memory for the answer"),
        };
    }
}
