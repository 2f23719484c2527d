#include "proto/carpool_types.h"
#include "proto/text.h"

#define STATUS_ROW(name, http, meaning) {#name, meaning},
static const struct {
    const char *name;
    const char *meaning;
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

bool carpool_status_succeeded(enum carpool_status status)
{
    return status == CARPOOL_OK || status == CARPOOL_STALE || status == CARPOOL_DUPLICATE;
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
