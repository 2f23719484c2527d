#include "proto/base/text.h"
#include "proto/carpool_types.h"
#include "proto/record/status_class.h"

#define STATUS_ROW(name, http, grpc, blame, meaning) {#name, meaning, BLAME_##blame},
static const struct {
    const char *name;
    const char *meaning;
    enum blame blame;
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

enum blame blame_for(enum carpool_status status)
{
    return status < CARPOOL_STATUS_COUNT ? statuses[status].blame : BLAME_SERVER;
}

bool carpool_status_succeeded(enum carpool_status status)
{
    return blame_for(status) == BLAME_NOBODY;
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
