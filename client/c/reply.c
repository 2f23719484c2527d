#include "client/c/reply.h"

#include <stdlib.h>

#include "proto/base/text.h"
#include "proto/record/kinds.h"
#include "proto/record/record.h"

void carpool_reply_free(struct carpool_reply *reply)
{
    free(reply->memory);
    *reply = (struct carpool_reply){0};
}

static void summarise(struct carpool_reply *reply)
{
    reply->outcome = reply->answer.outcome;
    reply->row = (struct carpool_row){0};
    struct carpool_results results = reply->answer.results;
    struct carpool_result first;
    if (reply->outcome.status == CARPOOL_OK && carpool_results_next(&results, &first)) {
        reply->outcome = first.outcome;
        carpool_rows_next(&first.rows, &reply->row);
    }
}

void reply_fail(struct carpool_reply *reply, enum carpool_status status, const char *message)
{
    reply->answer = (struct carpool_answer){.outcome = outcome_of(status, message)};
    summarise(reply);
}

static const char *explain_refusal(enum carpool_status status)
{
    switch (status) {
    case CARPOOL_TOO_LARGE:
        return "a request is at most 16 MiB and 100,000 items";
    case CARPOOL_INVALID:
        return "the request has an unknown kind, a value of an unknown type, a negative sequence "
               "number, or a message id that is empty, too long or outside producer mode";
    case CARPOOL_OVERLOADED:
        return "the client is past max_calls or max_bytes, or out of memory";
    default:
        return carpool_status_meaning(status);
    }
}

void reply_refuse(struct carpool_reply *reply, enum carpool_status status)
{
    reply_fail(reply, status, explain_refusal(status));
}

static bool reserve(struct carpool_reply *reply, size_t size_bytes)
{
    if (reply->memory == NULL || reply->memory_bytes < size_bytes) {
        free(reply->memory);
        reply->memory = malloc(size_bytes + 1);
        reply->memory_bytes = size_bytes;
    }
    return reply->memory != NULL;
}

/* Returns the copy, and moves `place` past it. */
static const char *copy(char **place, const char *data, size_t size)
{
    char *start = *place;
    if (size > 0) {
        *place = mempcpy(start, data, size);
    }
    return start;
}

void reply_keep(struct carpool_reply *reply, const struct carpool_request *request,
                const struct carpool_answer *answer)
{
    reply->answer = *answer;
    struct carpool_outcome *outcome = &reply->answer.outcome;
    struct carpool_results *results = &reply->answer.results;
    if (!reserve(reply, outcome->message.size + outcome->field.size + outcome->sqlstate.size +
                            results->size)) {
        const bool matters = effect_matters(kind_effect(request->kind));
        reply_fail(reply, matters ? CARPOOL_UNKNOWN : CARPOOL_OVERLOADED,
                   "no memory for the answer");
        return;
    }
    char *place = reply->memory;
    outcome->message.data = copy(&place, outcome->message.data, outcome->message.size);
    outcome->field.data = copy(&place, outcome->field.data, outcome->field.size);
    outcome->sqlstate.data = copy(&place, outcome->sqlstate.data, outcome->sqlstate.size);
    results->data = copy(&place, results->data, results->size);
    summarise(reply);
}
