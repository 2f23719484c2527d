#include "server/front/grpc/budget.h"

#include "proto/protobuf/read.h"
#include "server/log/log.h"

struct carpool_outcome budget_refusal(void)
{
    log_warn("gRPC is short of memory, and refuses calls");
    return outcome_of(CARPOOL_OVERLOADED, "too much is in progress or unread over gRPC");
}

void budget_start_write(struct budget *budget, struct budget_write *write, grpc_call *rpc,
                        int64_t now_us)
{
    write->rpc = rpc;
    write->started_us = now_us;
    list_append(&budget->writes, &write->link);
}

void budget_end_write(struct budget_write *write)
{
    list_remove(&write->link);
}

void budget_drop_reader(grpc_call *rpc)
{
    log_warn("gRPC is short of memory, and ends a call whose answers are not being read");
    grpc_call_cancel(rpc, NULL);
}

void budget_drop_stalled_readers(struct budget *budget, int64_t now_us)
{
    if (budget->held_bytes + CARPOOL_MAX_ANSWER_BYTES <= BUDGET_FULL_BYTES) {
        return;
    }
    LIST_EACH (link, &budget->writes) {
        const struct budget_write *write = CONTAINER_OF(link, struct budget_write, link);
        if (now_us < write->started_us + LIMIT_STALLED_US) {
            return;
        }
        list_remove(link);
        budget_drop_reader(write->rpc);
    }
}
