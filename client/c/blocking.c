/* Blocking calls: a submit, then polls until its answer. */
#include "client/c/client.h"
#include "client/c/reply.h"

struct blocked_call {
    const struct carpool_request *request;
    struct carpool_reply *reply;
    bool is_answered;
};

static void keep_answer(void *context, const struct carpool_answer *answer)
{
    struct blocked_call *call = context;
    reply_keep(call->reply, call->request, answer);
    call->is_answered = true;
}

enum carpool_status carpool_call(struct carpool_client *client,
                                 const struct carpool_request *request, struct carpool_reply *reply)
{
    if (client_is_in_callback(client)) {
        reply_fail(reply, CARPOOL_INVALID, "a callback must not block: use carpool_submit");
        return CARPOOL_INVALID;
    }
    struct blocked_call call = {.request = request, .reply = reply};
    const enum carpool_status status = carpool_submit(client, request, keep_answer, &call);
    if (status != CARPOOL_OK) {
        reply_refuse(reply, status);
        return status;
    }
    while (!call.is_answered) {
        carpool_poll(client, -1);
    }
    return reply->answer.outcome.status;
}

/* A request of one item, which lasts until the end of the enclosing block. */
#define ONE_ITEM(request_kind, pipeline_name, item_fields, count)                         \
    (&(struct carpool_request){                                                           \
        .kind = (request_kind),                                                           \
        .pipeline = (pipeline_name),                                                      \
        .items = &(struct carpool_item){.fields = (item_fields), .field_count = (count)}, \
        .item_count = 1})

enum carpool_status carpool_get(struct carpool_client *client, const char *pipeline,
                                struct carpool_value key, struct carpool_reply *reply)
{
    const struct carpool_field field = carpool_key(key);
    carpool_call(client, ONE_ITEM(CARPOOL_QUERY, pipeline, &field, 1), reply);
    return reply->outcome.status;
}

enum carpool_status carpool_put(struct carpool_client *client, const char *pipeline,
                                const struct carpool_field *fields, size_t field_count,
                                struct carpool_reply *reply)
{
    carpool_call(client, ONE_ITEM(CARPOOL_UPDATE, pipeline, fields, field_count), reply);
    return reply->outcome.status;
}

enum carpool_status carpool_shared_get(struct carpool_shared *shared, const char *pipeline,
                                       struct carpool_value key, struct carpool_reply *reply)
{
    const struct carpool_field field = carpool_key(key);
    carpool_shared_call(shared, ONE_ITEM(CARPOOL_QUERY, pipeline, &field, 1), reply);
    return reply->outcome.status;
}

enum carpool_status carpool_shared_put(struct carpool_shared *shared, const char *pipeline,
                                       const struct carpool_field *fields, size_t field_count,
                                       struct carpool_reply *reply)
{
    carpool_shared_call(shared, ONE_ITEM(CARPOOL_UPDATE, pipeline, fields, field_count), reply);
    return reply->outcome.status;
}
