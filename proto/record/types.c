#include "proto/base/text.h"
#include "proto/carpool_types.h"
#include "proto/record/status_class.h"

#define CAUSED_BY_NOBODY STATUS_SUCCESS
#define CAUSED_BY_CALLER STATUS_CALLER_ERROR
#define CAUSED_BY_MOMENT STATUS_TRANSIENT
#define CAUSED_BY_SERVER STATUS_SERVER_ERROR

#define STATUS_ROW(name, http, grpc, cause, meaning) {#name, meaning, CAUSED_BY_##cause},
static const struct {
    const char *name;
    const char *meaning;
    enum status_class class;
} statuses[] = {CARPOOL_STATUSES(STATUS_ROW)};

#define OP_NAME(name, spelling, ...) spelling,
static const char *const op_names[] = {CARPOOL_OPS(OP_NAME)};

const char *carpool_status_name(enum carpool_status status)
{
    return status < CARPOOL_STATUS_COUNT ? statuses[status].name : "?";
}

const char *carpool_status_meaning(enum carpool_status status)
{
    return status < CARPOOL_STATUS_COUNT ? statuses[status].meaning : "?";
}

enum status_class status_class_of(enum carpool_status status)
{
    return status < CARPOOL_STATUS_COUNT ? statuses[status].class : STATUS_SERVER_ERROR;
}

bool carpool_status_succeeded(enum carpool_status status)
{
    return status_class_of(status) == STATUS_SUCCESS;
}

const char *carpool_op_name(enum carpool_op op)
{
    return op < CARPOOL_OP_COUNT ? op_names[op] : "?";
}

bool carpool_op_parse(struct carpool_text name, enum carpool_op *op)
{
    for (enum carpool_op candidate = 0; candidate < CARPOOL_OP_COUNT; candidate++) {
        if (text_is(name, op_names[candidate])) {
            *op = candidate;
            return true;
        }
    }
    return false;
}
